// The source pane: a file with the time of each line, split by the layer in which it was spent.
import { costs, splitBy, stacksWith, totalsBy } from "./costs.js";
import { byId, element, span } from "./dom.js";
import { formatDuration, formatPercent } from "./figures.js";
import { FRAME_FLAGS, files, frames, functions, hasText, layers, stacks } from "./profile.js";
import { Listing } from "./syntax.js";
import { meter } from "./theme.js";
import { VirtualList } from "./virtual-list.js";

const LINE_HEIGHT = 20;
const HOT_LINES = 3;

const sourceList = new VirtualList(byId("source"), LINE_HEIGHT);
/** The file and line on show, the file's listing, and the costs of its lines. */
let opened = null;
let nearestSource = null;

/** Shows the hottest line among some stacks of a function. If it has no source, that is the line that led to it. */
export function openSource(id, members) {
  const place = findPlace(id, members);
  const notices = [];
  if (!place || place.caller !== undefined) {
    const { name, file } = functions[id];
    if (file === null) notices.push(`${name} has no source lines.`);
    else notices.push(`No source for ${files[file].label}: ${files[file].reason}.`);
    if (place) notices.push(`This is the line of ${functions[place.caller].name} that leads to it.`);
  }
  byId("source-notice").textContent = notices.join(" ");
  byId("source-bar").hidden = byId("source-head").hidden = !place;
  if (place) {
    opened = { ...place, listing: opened?.file === place.file ? opened.listing : new Listing(files[place.file]) };
    Object.assign(byId("source-file"), { textContent: files[place.file].label, title: files[place.file].path });
    weighSource(true);
  } else {
    opened = null;
    sourceList.show(0, null);
  }
}

export function weighSource(scroll = false) {
  if (!opened) return;
  opened.lines = splitBy(stacksWith(stacks.file, opened.file), (stack) => frames.line[stacks.frame[stack]]);
  opened.lines.delete(0);
  opened.hottestNs = [...opened.lines.values()].reduce((most, { total }) => Math.max(most, total), 0);
  const chips = hottestLines().map((line) => {
    const onclick = () => {
      opened.line = line;
      drawSource(true);
    };
    return element("button", { onclick, ariaLabel: `Go to line ${line}` }, line);
  });
  byId("hot-lines").replaceChildren(...(chips.length > 0 ? [span("caption", "Hottest lines"), ...chips] : []));
  drawSource(scroll);
}

/** A line is not credited with what it spends in other lines of the file, or mere callers would take every place. */
function hottestLines() {
  const times = new Map();
  const credit = (stack, ns) => {
    const line = frames.line[stacks.frame[stack]];
    times.set(line, (times.get(line) ?? 0) + ns);
  };
  const open = [];
  for (const stack of stacksWith(stacks.file, opened.file)) {
    while (open.length > 0 && stacks.end[open.at(-1)] <= stack) open.pop();
    if (open.length > 0) credit(open.at(-1), -costs.stacks.total[stack]);
    credit(stack, costs.stacks.total[stack]);
    open.push(stack);
  }
  const ranked = [...times].filter(([line, ns]) => line > 0 && ns > 0).sort(([, a], [, b]) => b - a);
  return ranked.slice(0, HOT_LINES).map(([line]) => line);
}

function findPlace(id, members) {
  nearestSource ??= findNearestSources();
  const hottest = totalsBy(members, (stack) => nearestSource[stack]).filter(({ key }) => key >= 0);
  const frame = (hottest.find(({ key }) => frames.function[key] === id) ?? hottest[0])?.key;
  const place = frame === undefined ? null : { file: frames.file[frame], line: frames.line[frame] };
  if (place && frames.function[frame] === id) return place;
  if (hasText(functions[id].file)) return { file: functions[id].file, line: functions[id].line };
  return place && { ...place, caller: frames.function[frame] };
}

/** For each stack, its innermost frame that is at a line with text, or -1. */
function findNearestSources() {
  const nearest = new Int32Array(stacks.count);
  const isShowable = frames.line.map((line, frame) => line > 0 && hasText(frames.file[frame]));
  for (let stack = 0; stack < stacks.count; stack++) {
    const parent = stacks.parent[stack];
    if (isShowable[stacks.frame[stack]]) nearest[stack] = stacks.frame[stack];
    else nearest[stack] = parent < 0 ? -1 : nearest[parent];
  }
  return nearest;
}

function drawSource(scroll) {
  const { listing, line } = opened;
  sourceList.content.style.minWidth = `calc(${listing.columns + 1}ch + 168px)`;
  if (scroll) byId("source").scrollLeft = 0;
  sourceList.show(listing.lines.length, makeSourceLine, scroll ? line - 1 : null);
}

function makeSourceLine(index) {
  const cost = opened.lines.get(index + 1);
  const share = (ns) => (ns > 0 ? formatPercent(ns, costs.whole.ns) : "");
  const isApproximate = cost && frames.flags[cost.frame] & FRAME_FLAGS.approximateLine;
  const gutter = span(
    "gutter",
    span("figure", isApproximate ? "≈" : "", share(cost?.total)),
    span("figure.quiet", share(cost?.own)),
    meter(cost?.layers.entries() ?? [], cost?.total),
    span("quiet", index + 1),
  );
  const row = element("div.line", {}, gutter, element("code", {}, ...opened.listing.nodes(index)));
  if (index + 1 === opened.line) row.ariaCurrent = "location";
  if (cost) {
    row.style.setProperty("--warmth", (cost.total / opened.hottestNs) ** 0.7);
    const split = cost.layers
      .map((ns, layer) => ns > 0 && `${layers[layer].name} ${formatDuration(ns)}`)
      .filter(Boolean);
    gutter.title = [...split, ...(isApproximate ? ["The line is approximate."] : [])].join("\n");
  }
  return row;
}
