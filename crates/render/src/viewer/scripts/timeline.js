// The timeline. Its selection, of a time range and of threads, filters every other pane.
import { costs } from "./costs.js";
import { byId, clamp, element, followDrag, onKeys, span } from "./dom.js";
import { formatDuration, formatInstant } from "./figures.js";
import { extent, threads } from "./profile.js";
import { state, update, watch } from "./state.js";
import { themeColor } from "./theme.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { drawTrack } from "./track.js";

const TICK_PIXELS = 90;
const DRAG_PIXELS = 3;
const KEY_STEPS = 20;

/** The rows that are scrolled into view. A recording can have thousands, so only these are drawn. */
const visibleLanes = new Set();

export function setUpTimeline() {
  addLanes();
  setUpBrush();
  byId("clear-selection").onclick = clearSelection;
  byId("zoom-range").onclick = zoomToRange;
  new ResizeObserver(drawTracks).observe(byId("brush"));
  watch(["shown", "theme"], drawTracks);
  watch(["shown", "costs"], () => {
    drawSelection();
    visibleLanes.forEach(labelLane);
  });
}

/** Returns whether anything was selected. */
export function clearSelection() {
  const hadSelection = state.range !== null || state.threads.size > 0;
  update({ range: null, threads: new Set(), shown: extent });
  return hadSelection;
}

function zoomToRange() {
  if (state.range) update({ shown: state.range });
}

function addLanes() {
  const lanes = new Map();
  const observer = new IntersectionObserver((entries) => {
    const markColor = themeColor("text");
    for (const { target, isIntersecting } of entries) {
      const lane = lanes.get(target);
      if (isIntersecting) {
        visibleLanes.add(lane);
        labelLane(lane);
        drawTrack(lane.canvas, threads[lane.index], state.shown, markColor);
      } else {
        visibleLanes.delete(lane);
        lane.canvas.width = 0;
      }
    }
  });
  // The busiest process comes first, since only a few lanes are in view.
  const busyNs = (indices) => indices.reduce((ns, index) => ns + costs.threads[index], 0);
  const processes = [...Map.groupBy(threads.keys(), (index) => threads[index].process).values()];
  for (const index of processes.sort((a, b) => busyNs(b) - busyNs(a)).flat()) {
    const lane = makeLane(index, processes.length > 1);
    lanes.set(lane.row, lane);
    byId("threads").append(lane.row);
    observer.observe(lane.row);
  }
}

function makeLane(index, namesProcess) {
  const { name, tid, process } = threads[index];
  const [time, canvas] = [span("figure.quiet"), element("canvas")];
  const title = `${name} (tid ${tid}, ${process})\nClick to show only this thread, with Shift to add it`;
  const pidOrRank = span("process.quiet", namesProcess ? process.split(", ").at(-1) : "");
  const onclick = (event) => pickThread(index, event);
  const button = element("button", { title, onclick }, span("clipped", name), pidOrRank, time);
  return { index, button, time, canvas, row: element("div.thread", {}, button, canvas) };
}

function pickThread(index, { shiftKey, ctrlKey, metaKey }) {
  const adds = shiftKey || ctrlKey || metaKey;
  const isOnly = state.threads.size === 1 && state.threads.has(index);
  const chosen = new Set(adds || isOnly ? state.threads : []);
  if (!chosen.delete(index)) chosen.add(index);
  update({ threads: chosen });
}

function labelLane({ index, row, button, time }) {
  const isExcluded = state.threads.size > 0 && !state.threads.has(index);
  button.ariaPressed = state.threads.has(index);
  row.classList.toggle("excluded", isExcluded);
  time.textContent = isExcluded ? "" : formatDuration(costs.threads[index]);
}

function drawTracks() {
  const markColor = themeColor("text");
  visibleLanes.forEach(({ canvas, index }) => drawTrack(canvas, threads[index], state.shown, markColor));

  const { start, end } = state.shown;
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
  return (100 * (us - state.shown.start)) / (state.shown.end - state.shown.start);
}

function drawSelection() {
  const { range, shown } = state;
  const parts = [];
  if (range) {
    const [left, right] = [range.start, range.end].map(percentAcross);
    Object.assign(byId("range").style, { left: `${left}%`, width: `${right - left}%` });
    parts.push([range.start, range.end].map((us) => formatInstant(us, (range.end - range.start) / 30)).join(" to "));
  }
  if (state.threads.size > 0) parts.push(`${state.threads.size} of ${threads.length} threads`);
  byId("selection").textContent = parts.join(", ") || "Drag to select a range";
  byId("range").hidden = byId("zoom-range").hidden = !range || range === shown;
  byId("clear-selection").hidden = parts.length === 0;
}

function selectRange(one, other) {
  const [start, end] = [Math.min(one, other), Math.max(one, other)].map((us) =>
    clamp(us, state.shown.start, state.shown.end),
  );
  if (end - start >= 1) update({ range: { start, end } });
}

function moveRange({ start, end }, us) {
  const shift = clamp(us, state.shown.start - start, state.shown.end - end);
  selectRange(start + shift, end + shift);
}

function setUpBrush() {
  const brush = byId("brush");
  const timeAt = ({ clientX }) => {
    const { left, width } = brush.getBoundingClientRect();
    return state.shown.start + ((clientX - left) / width) * (state.shown.end - state.shown.start);
  };
  brush.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const [grabbed, anchor] = [down.target === byId("range") && state.range, timeAt(down)];
    let dragged = false;
    const move = (event) => {
      dragged ||= Math.abs(event.clientX - down.clientX) >= DRAG_PIXELS;
      if (dragged && grabbed) moveRange(grabbed, timeAt(event) - anchor);
      else if (dragged) selectRange(anchor, timeAt(event));
    };
    followDrag(down, move, () => dragged || grabbed || update({ range: state.shown === extent ? null : state.shown }));
  });
  brush.addEventListener("pointermove", (event) => describeInstant(event, timeAt(event)));
  brush.addEventListener("pointerleave", hideTooltip);

  const nudge = (direction) => (event) => {
    const { range, shown } = state;
    const step = (shown.end - shown.start) / KEY_STEPS;
    if (!range || range === shown) selectRange(shown.start, shown.start + 2 * step);
    else if (event.shiftKey) selectRange(range.start, Math.max(range.start + step / 2, range.end + direction * step));
    else moveRange(range, direction * step);
  };
  onKeys(brush, { ArrowLeft: nudge(-1), ArrowRight: nudge(1), Enter: zoomToRange, Escape: clearSelection });
}

function describeInstant(event, us) {
  const isUnder = ({ top, bottom }) => top <= event.clientY && event.clientY < bottom;
  const lane = [...visibleLanes].find(({ row }) => isUnder(row.getBoundingClientRect()));
  if (!lane || event.buttons) return hideTooltip();
  const usPerPixel = (state.shown.end - state.shown.start) / byId("brush").clientWidth;
  const { name, marks } = threads[lane.index];
  const near = marks.filter(([, start, end]) => start - 2 * usPerPixel <= us && us <= (end ?? start) + 2 * usPerPixel);
  const lines = near
    .slice(0, 8)
    .map(([mark, start, end]) => (end === null ? mark : `${mark}: ${formatDuration((end - start) * 1e3)}`));
  const heading = element("b", {}, `${name} at ${formatInstant(us, usPerPixel)}`);
  return showTooltip(event, heading, ...lines.map((line) => element("p", {}, line)));
}
