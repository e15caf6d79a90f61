// The list of lanes: opening their groups, finding them by name, and selecting them.
import { formatAmount } from "./amounts.js";
import { byId, element, span } from "./common/dom.js";
import { state, update, watch } from "./common/store.js";
import { VirtualList } from "./common/virtual-list.js";
import { costs } from "./costs.js";
import { leavesOf, makeLanes } from "./lane-tree.js";
import { found } from "./search.js";
import { drawTrack } from "./track.js";

const LANE_HEIGHT = 22;
const STRIP_HEIGHT = 19;
/** The busiest group is open unless it has more lanes than this. */
const OPEN_AT_FIRST = 4;

const laneList = new VirtualList(byId("threads"), LANE_HEIGHT);
const openGroups = new Set();
let topLanes = [];
/** The lanes in the list, each with its depth in the groups. */
let laneRows = [];
let wasNarrowed = false;

export function setUpLanes() {
  watch(["measure"], () => {
    topLanes = makeLanes();
    const busiest = topLanes.find((lane) => !lane.regions);
    if (busiest?.children?.length <= OPEN_AT_FIRST) openGroups.add(busiest.key);
    listLanes();
  });
  watch(["query"], () => {
    if (!found.isLane && !wasNarrowed) return;
    wasNarrowed = found.isLane !== null;
    byId("threads").scrollTop = 0;
    listLanes();
  });
  watch(["shown", "theme"], (changes) => changes.has("measure") || drawLanes());
  watch(["costs"], () => laneList.forEach((row, index) => labelLane(row, laneRows[index].lane)));
}

export function drawLanes() {
  laneList.forEach((row, index) => drawStrip(row.lastChild, laneRows[index].lane));
}

export function laneAt({ clientY }) {
  const { top, bottom } = byId("threads").getBoundingClientRect();
  if (clientY < top || clientY >= bottom) return undefined;
  return laneRows[Math.floor((clientY - top + byId("threads").scrollTop) / LANE_HEIGHT)]?.lane;
}

export function pickLane(lane, { shiftKey, ctrlKey, metaKey }) {
  const [part, members] = membersOf(lane);
  const adds = shiftKey || ctrlKey || metaKey;
  const isDropped = isPicked(lane) && (adds || state[part].size === members.length);
  const picked = new Set(adds ? state[part] : []);
  members.forEach((member) => (isDropped ? picked.delete(member) : picked.add(member)));
  // Nothing would be left of an idle lane otherwise.
  update({ [part]: picked, showsIdle: state.showsIdle || (lane.weight === 0 && !isDropped) });
}

const membersOf = (lane) => (lane.regions ? ["regions", lane.regions] : ["tracks", lane.tracks]);

function isPicked(lane) {
  const [part, members] = membersOf(lane);
  return members.every((member) => state[part].has(member));
}

function listLanes() {
  const rowsOf = (lane, depth) => [
    { lane, depth },
    ...(openGroups.has(lane.key) ? (lane.children?.flatMap((child) => rowsOf(child, depth + 1)) ?? []) : []),
  ];
  const matches = found.isLane ? topLanes.flatMap(leavesOf).filter((lane) => found.isLane(...lane.words)) : [];
  laneRows = (matches.length > 0 ? matches : topLanes).flatMap((lane) => rowsOf(lane, 0));
  laneList.show(laneRows.length, makeLaneRow);
}

function makeLaneRow(index) {
  const { lane, depth } = laneRows[index];
  const title = `${lane.title}\nClick to show only this, with Shift to add it`;
  const label = [span("clipped", lane.name), span("process.quiet", lane.detail), span("figure.quiet")];
  const button = element("button.pick", { title, onclick: (event) => pickLane(lane, event) }, ...label);
  const name = element("div", { style: `padding-left: ${10 * depth}px` }, makeOpener(lane, index), button);
  const row = element("div.thread", {}, name, element("canvas"));
  labelLane(row, lane);
  drawStrip(row.lastChild, lane);
  return row;
}

function makeOpener({ key, name, children }, index) {
  if (!children) return span("opener");
  const onclick = () => {
    if (!openGroups.delete(key)) openGroups.add(key);
    listLanes();
    laneList.forEach((row, at) => at === index && row.querySelector(".opener").focus());
  };
  return element("button.opener", { ariaExpanded: openGroups.has(key), ariaLabel: `Lanes of ${name}`, onclick });
}

function drawStrip(canvas, lane) {
  drawTrack(canvas, lane, byId("brush").clientWidth, STRIP_HEIGHT);
}

function labelLane(row, lane) {
  const [part, members] = membersOf(lane);
  const isExcluded = state[part].size > 0 && !members.some((member) => state[part].has(member));
  // Regions nest, so the sum of several would count some time twice.
  const hasFigure = lane.regions ? members.length === 1 : !isExcluded;
  const value = members.reduce((sum, member) => sum + costs[part][member], 0);
  const figure = lane.weight === 0 && !state.showsIdle ? "idle" : formatAmount(value);
  row.classList.toggle("excluded", isExcluded);
  row.querySelector(".pick").ariaPressed = isPicked(lane);
  row.querySelector(".figure").textContent = hasFigure ? figure : "";
}
