// The answer that the page opens on: the hottest lines and operations, with their causes.
import { byId, element, link, onKeys, refill, span } from "./common/dom.js";
import { counted } from "./common/figures.js";
import { state, update, watch } from "./common/store.js";
import { costs } from "./costs.js";
import { choose } from "./navigation.js";
import { ancestor, functionStep, lineStep, pathOf } from "./paths.js";
import { frames, functions, isShowable, kinds, operations, placeOf, textOfLine } from "./profile.js";
import { sites, spotsOf } from "./sites.js";
import { byLayer, costCell, placeTag, reasonTag } from "./tags.js";
import { perTree, stacks } from "./tree.js";

/** Less than this share is not hot. */
const HOT_SHARE = 0.01;
const BRIEF_ROWS = 5;
const FULL_ROWS = 100;
const ROW_REASONS = 2;

const expandedLists = new Set();
/** The path of each row. */
let hotPaths = new Map();

export function setUpHotLines() {
  watch(["costs", "list", "query"], () => byId("hot").hidden || drawHotLines());
  watch(["chosen"], markHotLine);
  const move = (offset) => () => {
    const rows = [...hotPaths.keys()];
    const row = rows[rows.indexOf(document.activeElement) + offset];
    row?.focus();
    row?.click();
  };
  onKeys(byId("hot"), {
    ArrowUp: move(-1),
    ArrowDown: move(1),
    Enter: ({ target }) => hotPaths.has(target) && update({ chosen: hotPaths.get(target), zoom: hotPaths.get(target) }),
  });
}

/** Until the user chooses something else, the selection is the hottest line of whatever measure is on show. */
export function chooseHottest() {
  const offered = new Set();
  const offer = () => {
    const [list] = hotLists();
    if (list) state.chosen = pathOfSpot(spotsOf(list.heaviest.slice(0, 1), list)[0], list.isOfOperations);
    offered.add(state.chosen);
  };
  offer();
  watch(["measure"], (changes) => {
    if (changes.has("chosen") || !offered.has(state.chosen)) return;
    offer();
    changes.add("chosen");
  });
}

/** Time counts once for its Python line, and once below that: for the user's compiled line, or else its operation. */
const groupings = perTree(() => {
  const { python, compiled, holder } = sites();
  const keyOfFrame = frames.sameLine.map((line, frame) =>
    isListedByLine(frame) ? line : frames.count + frames.function[frame],
  );
  const byLine = (siteOf) => {
    const found = stacks.ofKind.map(siteOf);
    return { sites: found, keys: found.map((site) => (site < 0 ? -1 : keyOfFrame[stacks.frame[site]])) };
  };
  const holders = byLine((stack) => holder[stack]);
  const operationKeys = stacks.ofKind.map((stack, kind) => (compiled[stack] < 0 ? kinds.operation[kind] : -1));
  return {
    ns: [
      { title: "Python lines, with the libraries that they call", ...byLine((stack) => python[stack]) },
      { title: "Compiled lines", ...byLine((stack) => (python[stack] < 0 ? holder : compiled)[stack]) },
      { title: "Operations that those lines call", sites: holders.sites, keys: operationKeys, isOfOperations: true },
    ],
    bytes: [{ title: "Lines, with the libraries that they call", ...holders }],
  };
});

/** The groupings that have something hot, each with its `heaviest` keys and the number of those that are hot. */
function hotLists() {
  const rank = (grouping) => {
    const sums = new Float64Array(frames.count + functions.length + operations.length);
    grouping.keys.forEach((key, kind) => key >= 0 && (sums[key] += costs.kinds[kind]));
    const least = Math.max(1, sums.toSorted().at(-FULL_ROWS) ?? 0);
    const found = [];
    sums.forEach((sum, key) => sum >= least && found.push(key));
    const heaviest = found.sort((a, b) => sums[b] - sums[a]).slice(0, FULL_ROWS);
    return { ...grouping, heaviest, hot: heaviest.filter((key) => sums[key] >= HOT_SHARE * costs.whole.value).length };
  };
  const ofUnit = groupings()[state.measure.unit];
  const filled = ofUnit.map(rank).filter(({ heaviest }) => heaviest.length > 0);
  return filled.some(({ hot }) => hot > 0) ? filled.filter(({ hot }) => hot > 0) : filled.slice(0, 1);
}

/** A library's line means little without its text, so such code is summed by function. */
const isListedByLine = (frame) => frames.users[frame] || isShowable(frame);

function drawHotLines() {
  hotPaths = new Map();
  const lists = hotLists();
  const section = (list) => {
    const { title, heaviest, hot, isOfOperations } = list;
    const isExpanded = expandedLists.has(title);
    const brief = Math.max(1, Math.min(hot, lists.length > 1 ? BRIEF_ROWS : FULL_ROWS));
    const more = heaviest.length - brief;
    const toggle = link(isExpanded ? "Fewer" : counted(more, isOfOperations ? "more operation" : "more line"), () => {
      if (!expandedLists.delete(title)) expandedLists.add(title);
      drawHotLines();
    });
    const rows = spotsOf(isExpanded ? heaviest : heaviest.slice(0, brief), list).map((spot) =>
      makeHotRow(spot, isOfOperations),
    );
    return [element("h3.caption", {}, title, more > 0 ? toggle : ""), ...rows];
  };
  refill(byId("hot"), ...(lists.length > 0 ? lists.flatMap(section) : [element("p.nothing", {}, "No samples here.")]));
  markHotLine();
}

function makeHotRow(spot, isOfOperations) {
  const frame = stacks.frame[spot.site];
  const { name, home } = functions[frames.function[frame]];
  const [text, place] = isOfOperations
    ? operations[kinds.operation[spot.heaviestKind]]
    : [textOfLine(frame) || name, isListedByLine(frame) ? placeOf(frame) : home];
  const path = pathOfSpot(spot, isOfOperations);
  const row = element(
    "button.hot-row",
    { onclick: () => choose(path), ondblclick: () => update({ zoom: path }), title: text },
    costCell(spot.value, spot.variance, byLayer(spot.split)),
    placeTag(isOfOperations ? place || "built in" : place),
    element("code.clipped", {}, text),
    span("reasons", ...spot.reasons().slice(0, ROW_REASONS).map(reasonTag)),
  );
  hotPaths.set(row, path);
  return row;
}

/** For an operation, its heaviest call. Of the functions that share a line, the outermost has all of its weight. */
function pathOfSpot({ site, heaviestKind }, isOfOperations) {
  const leaf = stacks.ofKind[heaviestKind];
  if (isOfOperations && leaf !== site) {
    return pathOf([lineStep(site), functionStep(ancestor(leaf, stacks.depth[leaf] - stacks.depth[site] - 1))]);
  }
  if (!isListedByLine(stacks.frame[site])) return pathOf([functionStep(site)]);
  let outermost = site;
  for (let stack = site; stack >= 0; stack = stacks.parent[stack]) {
    if (frames.sameLine[stacks.frame[stack]] === frames.sameLine[stacks.frame[site]]) outermost = stack;
  }
  return pathOf([lineStep(outermost)]);
}

function markHotLine() {
  hotPaths.forEach((path, row) => (row.ariaPressed = String(path.steps) === String(state.chosen?.steps)));
}
