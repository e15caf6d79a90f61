// The source pane: the line of the chosen step in its file, with the weight of each line; or else its instructions.
import { explainNoSource } from "./absence.js";
import { formatAmount } from "./amounts.js";
import { byId, element, refill, span, withCode } from "./common/dom.js";
import { formatPercent } from "./common/figures.js";
import { setUpSwitch, state, update } from "./common/store.js";
import { Listing } from "./common/syntax.js";
import { VirtualList } from "./common/virtual-list.js";
import { costs } from "./costs.js";
import { hottestInstructions, instructionRows } from "./instructions.js";
import { chooseLine } from "./navigation.js";
import { functionOfStep, pathTotals } from "./paths.js";
import { FRAME_FLAGS, categories, files, frames, functions, hasText } from "./profile.js";
import { sites, spotsInFile } from "./sites.js";
import { splitBy, stacksWith } from "./splits.js";
import { byLayer, meter, reasonTag, share } from "./tags.js";
import { stacks } from "./tree.js";
import { drawWhy } from "./why.js";

const LINE_HEIGHT = 20;
const GUTTER_PIXELS = 140;
const HOT_LINES = 3;
/** A line with less of the weight has too few samples to tell its causes. */
const CAUSES_SHARE = 0.005;

const sourceList = new VirtualList(byId("source"), LINE_HEIGHT);
/** The file and the line on show, with the file's listing and the weights of its lines. */
let opened = null;
/** What the list holds, and the row that it was last brought to. */
let scrolledTo = {};

export function setUpSource() {
  setUpSwitch(byId("code-switch"), "showsInstructions", [false, true]);
}

export function drawSource(path) {
  const id = functionOfStep(path.steps[path.at]);
  const place = findPlace(path, id);
  const isOwnLine = place !== null && place.caller === undefined;
  byId("source-notice").replaceChildren(...(isOwnLine ? [] : withCode(noticeOn(id, place))));
  opened = place && weighFile(place);
  const text = opened?.listing.nodes(opened.line - 1);
  drawWhy(text, isOwnLine ? opened.lines.get(opened.line) : null, opened?.spots.get(opened.line));

  const ofFunction = () => hottestInstructions((frame) => frames.function[frame] === id || undefined).get(true);
  const instruction = (isOwnLine ? opened.instructions.get(opened.line) : undefined) ?? ofFunction();
  const code = instruction !== undefined && state.showsInstructions && instructionRows(instruction, place);
  byId("code-switch").hidden = instruction === undefined;
  byId("source-bar").hidden = !opened && instruction === undefined;
  byId("source-head").hidden = !opened || code !== false;
  refill(byId("hot-lines"), ...(opened && !code ? hotLineChips() : []));
  const { label, path: title } = code ? { label: code.name, path: code.name } : (files[opened?.file] ?? {});
  Object.assign(byId("source-file"), { textContent: label, title });
  if (code) showRows(code.name, code.makers.length, (index) => code.makers[index](), code.center, 80);
  else if (opened) showFile();
  else showRows(null, 0, null, 0, 0);
}

/** The line of the step on show that has the most of the path. If it has no source, that is the line that led to it. */
function findPlace(path, id) {
  const { showable } = sites();
  const totals = pathTotals(path, (stack) => frames.place[stacks.frame[showable[stack]]] ?? -1);
  const lines = totals.filter(({ key }) => key >= 0);
  const best = lines.find(({ key }) => frames.function[key] === id) ?? lines[0];
  const place = best ? { file: frames.file[best.key], line: frames.line[best.key] } : null;
  if (place && frames.function[best.key] === id) return place;
  if (hasText(functions[id].file)) return { file: functions[id].file, line: functions[id].line };
  return place && { ...place, caller: frames.function[best.key], part: best.value, of: pathTotals(path)[0].value };
}

function noticeOn(id, place) {
  if (!place) return explainNoSource(id);
  const part = place.part < place.of ? `${formatPercent(place.part, place.of)} of ` : "";
  return `${explainNoSource(id)} This line of ${functions[place.caller].name} leads to ${part}it.`;
}

function weighFile({ file, line }) {
  const lines = splitBy(stacksWith(stacks.file, file), (stack) => frames.line[stacks.frame[stack]]);
  lines.delete(0);
  return {
    file,
    line,
    lines,
    listing: opened?.file === file ? opened.listing : new Listing(files[file]),
    spots: spotsInFile(file),
    instructions: hottestInstructions((frame) => (frames.file[frame] === file ? frames.line[frame] : undefined)),
    hottest: [...lines.values()].reduce((most, { total }) => Math.max(most, total), 0),
  };
}

function hotLineChips() {
  const hottest = [...opened.spots].sort(([, a], [, b]) => b.value - a.value).slice(0, HOT_LINES);
  const chip = ([line]) =>
    element(
      "button",
      { onclick: () => chooseLine(opened.lines.get(line).stack), ariaLabel: `Go to line ${line}` },
      line,
    );
  return hottest.length > 0 ? [span("caption", "Hottest"), ...hottest.map(chip)] : [];
}

/** Of a library's file the page has only excerpts. A row with the number 0 stands for each gap. */
function showFile() {
  const { listing, file, line } = opened;
  const runs = files[file].excerpts ?? [{ start: 0, end: listing.lines.length }];
  const numbersOf = ({ start, end }) => Array.from({ length: end - start }, (_, offset) => start + offset + 1);
  listing.numbers ??= runs.flatMap((run) => (run.start > 0 ? [0, ...numbersOf(run)] : numbersOf(run)));
  const gap = () => element("div.line.gap", {}, "⋮  left out of this page; coresample annotate has it");
  const makeRow = (index) => (listing.numbers[index] > 0 ? makeSourceLine(listing.numbers[index]) : gap());
  showRows(file, listing.numbers.length, makeRow, listing.numbers.indexOf(line), listing.columns);
}

/** The list moves only for a new row that is out of view. */
function showRows(subject, count, makeRow, row, columns) {
  const isNew = subject !== scrolledTo.subject;
  const moves = isNew || (row !== scrolledTo.row && !sourceList.isInView(row));
  scrolledTo = { subject, row };
  sourceList.content.style.minWidth = `calc(${columns + 1}ch + ${GUTTER_PIXELS}px)`;
  if (moves) byId("source").scrollLeft = 0;
  sourceList.show(count, makeRow, moves ? row : null);
}

function makeSourceLine(line) {
  const cost = opened.lines.get(line);
  const figure = (value) => (value > 0 ? share(value) : "");
  const isApproximate = cost && frames.flags[stacks.frame[cost.stack]] & FRAME_FLAGS.approximateLine;
  const gutter = span(
    "gutter",
    span("figure", isApproximate ? "≈" : "", figure(cost?.total)),
    span("figure.own", figure(cost?.own)),
    meter(byLayer(cost?.split ?? []), cost?.total),
    span("quiet", line),
  );
  const row = element("div.line", {}, gutter, element("code", {}, ...opened.listing.nodes(line - 1)));
  if (line === opened.line) row.ariaCurrent = "location";
  if (!cost) return row;

  row.classList.add("sampled");
  row.onclick = () => getSelection().isCollapsed && chooseLine(cost.stack);
  row.style.setProperty("--warmth", (cost.total / opened.hottest) ** 0.7);
  const split = cost.split.map((value, category) => value > 0 && `${categories[category].name} ${formatAmount(value)}`);
  gutter.title = [...split, isApproximate && "The line is approximate."].filter(Boolean).join("\n");
  if (opened.instructions.has(line)) {
    const onclick = () => update({ showsInstructions: true });
    row.append(element("button.tag.opens", { onclick, title: "Show this line's instructions" }, "instructions"));
  }
  const reasons = cost.total >= costs.whole.value * CAUSES_SHARE ? (opened.spots.get(line)?.reasons() ?? []) : [];
  row.append(...reasons.filter(({ isCause }) => isCause).map(reasonTag));
  return row;
}
