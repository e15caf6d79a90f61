// The timeline. Its selection, of a range, of tracks and of regions, filters every other pane.
import { clearSelection, drawnRange, setUpBrush, zoomToRange } from "./brush.js";
import { byId, element } from "./common/dom.js";
import { counted, formatInstant } from "./common/figures.js";
import { state, watch } from "./common/store.js";
import { drawLanes, setUpLanes } from "./lanes.js";
import { drawMemory, setUpMemory } from "./memory.js";
import { regions, tracks } from "./profile.js";
import { shownSpan } from "./state.js";

const TICK_PIXELS = 90;

export function setUpTimeline() {
  setUpMemory();
  setUpLanes();
  setUpBrush();
  byId("clear-selection").onclick = clearSelection;
  byId("zoom-range").onclick = zoomToRange;
  watch(["shown"], drawAxis);
  watch(["shown", "costs"], drawSelection);
  let drawnWidth = byId("brush").clientWidth;
  new ResizeObserver(() => {
    if (byId("brush").clientWidth !== drawnWidth) [drawAxis, drawMemory, drawLanes].forEach((draw) => draw());
    drawnWidth = byId("brush").clientWidth;
  }).observe(byId("brush"));
}

function drawAxis() {
  const { start, end } = shownSpan();
  const usPerTick = ((end - start) * TICK_PIXELS) / Math.max(TICK_PIXELS, byId("brush").clientWidth);
  const step = [1, 2, 5, 10]
    .map((digit) => digit * 10 ** Math.floor(Math.log10(usPerTick)))
    .find((us) => us >= usPerTick);
  const ticks = [];
  for (let tick = Math.ceil(start / step); tick * step < end - usPerTick / 2; tick++) {
    ticks.push(element("span", { style: `left: ${percentAcross(tick * step)}%` }, formatInstant(tick * step, step)));
  }
  byId("axis").replaceChildren(...ticks);
}

function percentAcross(us) {
  const { start, end } = shownSpan();
  return (100 * (us - start)) / (end - start);
}

function drawSelection() {
  const { range } = state;
  const parts = [];
  if (range) {
    const [left, right] = [range.start, range.end].map(percentAcross);
    Object.assign(byId("range").style, { left: `${left}%`, width: `${right - left}%` });
    parts.push([range.start, range.end].map((us) => formatInstant(us, (range.end - range.start) / 30)).join(" to "));
  }
  const [[track], [region]] = [state.tracks, state.regions];
  if (state.tracks.size > 1) parts.push(counted(state.tracks.size, tracks[track].isTask ? "task" : "thread"));
  else if (state.tracks.size > 0) parts.push(tracks[track].name);
  if (state.regions.size > 0)
    parts.push(`in ${state.regions.size > 1 ? counted(state.regions.size, "region") : regions[region]}`);
  byId("selection").textContent = parts.join(", ") || "Drag to select a range";
  byId("range").hidden = byId("zoom-range").hidden = !drawnRange();
  byId("clear-selection").hidden = parts.length === 0;
}
