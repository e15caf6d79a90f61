// Selecting, moving and resizing the range of time, with the pointer and the keyboard.
import { byId, clamp, element, followDrag, onKeys } from "./common/dom.js";
import { formatDuration, formatInstant } from "./common/figures.js";
import { state, update } from "./common/store.js";
import { hideTooltip, showTooltip } from "./common/tooltip.js";
import { laneAt, pickLane } from "./lanes.js";
import { showMeasure } from "./measures.js";
import { describeMemory } from "./memory.js";
import { measures } from "./profile.js";
import { shownSpan } from "./state.js";
import { marksOf } from "./track.js";

const DRAG_PIXELS = 3;
const EDGE_PIXELS = 5;
const KEY_STEPS = 20;
const LISTED_MARKS = 8;
const CURSORS = { start: "ew-resize", end: "ew-resize", inside: "grab", outside: "crosshair" };

export function setUpBrush() {
  const area = byId("lanes");
  area.addEventListener("pointerdown", (down) => down.button === 0 && isOnStrips(down) && startDrag(down));
  area.addEventListener("pointermove", (event) => {
    if (event.buttons) return;
    area.style.cursor = isOnStrips(event) ? CURSORS[gripAt(event)] : "";
    if (isOnStrips(event)) describeInstant(event);
    else hideTooltip();
  });
  area.addEventListener("pointerleave", hideTooltip);

  const nudge = (direction) => (event) => {
    const [range, shown] = [drawnRange(), shownSpan()];
    const step = (shown.end - shown.start) / KEY_STEPS;
    if (!range) selectRange(shown.start, shown.start + 2 * step);
    else if (event.shiftKey) selectRange(range.start, Math.max(range.start + step / 2, range.end + direction * step));
    else moveRange(range, direction * step);
  };
  onKeys(byId("brush"), { ArrowLeft: nudge(-1), ArrowRight: nudge(1), Enter: zoomToRange, Escape: clearSelection });
}

/** Null too if the range fills the timeline. */
export function drawnRange() {
  const { range, shown } = state;
  return range && (range.start !== shown?.start || range.end !== shown.end) ? range : null;
}

/** Returns whether anything was selected. */
export function clearSelection() {
  const hadSelection = state.range !== null || state.tracks.size + state.regions.size > 0;
  update({ range: null, shown: null, tracks: new Set(), regions: new Set() });
  return hadSelection;
}

export function zoomToRange() {
  if (state.range) update({ shown: state.range });
}

const usPerPixel = () => (shownSpan().end - shownSpan().start) / byId("brush").clientWidth;

const timeAt = ({ clientX }) =>
  shownSpan().start + (clientX - byId("brush").getBoundingClientRect().left) * usPerPixel();

const isOnStrips = (event) => shownSpan().start <= timeAt(event) && timeAt(event) <= shownSpan().end;

const isOnMemory = ({ target }) => target === byId("memory-canvas");

function gripAt(event) {
  const [range, us] = [drawnRange(), timeAt(event)];
  if (!range) return "outside";
  const edge = Math.abs(us - range.start) < Math.abs(us - range.end) ? "start" : "end";
  if (Math.abs(us - range[edge]) <= EDGE_PIXELS * usPerPixel()) return edge;
  return range.start < us && us < range.end ? "inside" : "outside";
}

function startDrag(down) {
  const [grip, range, grabbed] = [gripAt(down), state.range, timeAt(down)];
  const anchor = { start: range?.end, end: range?.start, outside: grabbed }[grip];
  const allocated =
    isOnMemory(down) && state.measure.unit === "ns" && measures.find(({ name }) => name === "allocated");
  const move = (event) => {
    if (!state.isDragging && Math.abs(event.clientX - down.clientX) < DRAG_PIXELS) return;
    if (!state.isDragging && allocated) showMeasure(allocated);
    update({ isDragging: true });
    if (grip === "inside") moveRange(range, timeAt(event) - grabbed);
    else selectRange(anchor, timeAt(event));
  };
  const finish = () => {
    if (state.isDragging) update({ isDragging: false });
    else if (laneAt(down)) pickLane(laneAt(down), down);
    else update({ range: state.shown });
  };
  down.preventDefault();
  byId("brush").focus({ focusVisible: false });
  followDrag(down, move, finish);
}

function selectRange(one, other) {
  const shown = shownSpan();
  const [start, end] = [Math.min(one, other), Math.max(one, other)].map((us) =>
    Math.round(clamp(us, shown.start, shown.end)),
  );
  if (start < end) update({ range: { start, end } });
}

function moveRange({ start, end }, us) {
  const shift = clamp(Math.round(us), shownSpan().start - start, shownSpan().end - end);
  selectRange(start + shift, end + shift);
}

function describeInstant(event) {
  const [lane, us, reach] = [laneAt(event), timeAt(event), 2 * usPerPixel()];
  const heading = (name) => element("b", {}, `${name} at ${formatInstant(us, usPerPixel())}`);
  if (isOnMemory(event)) return showTooltip(event, heading("Memory"), ...describeMemory(us));
  if (!lane) return hideTooltip();
  const near = marksOf(lane).filter(([, start, end]) => start - reach <= us && us <= (end ?? start) + reach);
  const line = ([mark, start, end]) =>
    element("p", {}, end === null ? mark : `${mark}: ${formatDuration((end - start) * 1e3)}`);
  return showTooltip(event, heading(lane.name), ...near.slice(0, LISTED_MARKS).map(line));
}
