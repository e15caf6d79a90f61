// The flame graph, and moving about in it with the pointer and the keyboard.
import { blankContext, byId, clamp, element, onKeys, span } from "./common/dom.js";
import { setUpSwitch, state, update, watch } from "./common/store.js";
import { hideTooltip, showTooltip } from "./common/tooltip.js";
import { costs } from "./costs.js";
import { FlameLayout } from "./flame-layout.js";
import { BOX_HEIGHT, boxLabel, describeBox, hidesFrames, isFoundBox, paintBoxes } from "./flame-paint.js";
import { choose, setFolded } from "./navigation.js";
import { endsOf, functionOfStep, shownStack, stepLabel } from "./paths.js";
import { layers } from "./profile.js";
import { found } from "./search.js";
import { share, swatch } from "./tags.js";
import { foldedTree, wholeTree } from "./tree.js";

/** So many rows stay in view above a box that is scrolled to. */
const ROWS_ABOVE = 2;
const SHAPES = ["zoom", "isInverted", "isByLine", "isFolded"];

const flameScroller = byId("flame-scroll");
const flameCanvas = byId("flame-canvas");
let layout = null;
/** The box of the chosen path, and the one under the pointer. */
const flameMarks = { cursor: undefined, hovered: undefined };

export function setUpFlame() {
  watch(["costs", "chosen", "query", "theme", ...SHAPES], (changes) => {
    const isReshaped = SHAPES.some((part) => changes.has(part));
    if (isReshaped || changes.has("costs")) layOutFlame();
    flameMarks.cursor = boxOfPath(state.chosen);
    if (isReshaped) scrollToBox(boxOfPath(state.zoom) ?? flameMarks.cursor ?? layout.root, state.zoom !== null);
    else if (changes.has("chosen")) scrollToBox(flameMarks.cursor);
    else if (changes.has("query") && found.frames) scrollToBox(layout.widest(isFoundBox));
    drawFlame();
  });
  watch(["costs"], drawLegend);
  new ResizeObserver(() => {
    if (flameCanvas.clientWidth !== layout.root.width) layOutFlame();
    flameMarks.cursor = boxOfPath(state.chosen);
    drawFlame();
  }).observe(flameScroller);
  flameScroller.addEventListener("scroll", () => {
    flameMarks.hovered = undefined;
    drawFlame();
  });
  byId("reset-zoom").onclick = resetZoom;
  byId("folding").hidden = foldedTree === wholeTree;
  setUpSwitch(byId("folding"), "isFolded", [true, false], setFolded);
  setUpSwitch(byId("direction"), "isInverted", [false, true]);
  setUpSwitch(byId("grain"), "isByLine", [false, true]);

  flameCanvas.addEventListener("click", (event) => chooseBox(boxUnder(event)));
  flameCanvas.addEventListener("dblclick", (event) => zoomToBox(boxUnder(event)));
  flameCanvas.addEventListener("pointermove", (event) => hover(boxUnder(event), event));
  flameCanvas.addEventListener("pointerleave", () => hover(undefined));
  const step = (next) => () => chooseBox(next(flameMarks.cursor ?? layout.root));
  const beside = (offset) => step((box) => layout.rows[box.row][layout.rows[box.row].indexOf(box) + offset]);
  onKeys(flameScroller, {
    ArrowUp: step((box) => box.parent),
    ArrowDown: step((box) => layout.rows[box.row + 1]?.find((child) => child.parent === box)),
    ArrowLeft: beside(-1),
    ArrowRight: beside(1),
    Enter: () => zoomToBox(flameMarks.cursor),
    Escape: resetZoom,
  });
}

/** Returns whether the graph was zoomed. */
export function resetZoom() {
  const wasZoomed = state.zoom !== null;
  update({ zoom: null });
  return wasZoomed;
}

function zoomToBox(box) {
  if (!box) return;
  const zoom = box.parent && layout.pathTo(box);
  if (hidesFrames(box)) setFolded(false, { chosen: zoom, zoom });
  else update({ zoom });
}

function chooseBox(box) {
  if (!box?.parent) return;
  byId("flame-spoken").textContent = `${boxLabel(box)}, ${share(box.value)}`;
  choose(layout.pathTo(box));
}

function boxOfPath(path) {
  if (!path) return undefined;
  const exact = layout.follow(path);
  if (exact) return exact;
  const [id, members] = [
    functionOfStep(path.steps[path.at]),
    new Set(endsOf(path).map((end) => shownStack(path, end))),
  ];
  return layout.widest((box) => functionOfStep(box.step) === id && box.members.some((stack) => members.has(stack)));
}

function boxUnder({ offsetX, offsetY }) {
  return layout.boxAt(offsetX, Math.floor((offsetY + flameScroller.scrollTop) / BOX_HEIGHT));
}

/** Unless `isForTop`, a box that is in view stays where it is. */
function scrollToBox(box, isForTop = false) {
  if (!box) return;
  sizeFlame();
  const { scrollTop, clientHeight } = flameScroller;
  const top = box.row * BOX_HEIGHT;
  const nearest = clamp(scrollTop, top + BOX_HEIGHT - clientHeight, top);
  const isFar = Math.abs(nearest - scrollTop) > BOX_HEIGHT;
  flameScroller.scrollTop = isForTop || isFar ? top - ROWS_ABOVE * BOX_HEIGHT : nearest;
}

function hover(box, event) {
  if (box !== flameMarks.hovered) {
    flameMarks.hovered = box;
    drawFlame();
  }
  flameCanvas.style.cursor = box ? "pointer" : "";
  if (box) showTooltip(event, ...describeBox(box, layout));
  else hideTooltip();
}

function drawLegend() {
  const entry = ({ name }, layer) =>
    costs.layers[layer] > 0
      ? [element("li", {}, swatch(layer), name, span("figure.quiet", share(costs.layers[layer])))]
      : [];
  byId("legend").replaceChildren(...layers.flatMap(entry));
}

function rowsInView() {
  return Math.ceil((flameScroller.scrollTop + flameScroller.clientHeight) / BOX_HEIGHT);
}

function layOutFlame() {
  const { zoom } = state;
  layout = new FlameLayout(state, flameCanvas.clientWidth);
  layout.extendTo(rowsInView() + (zoom?.steps.length ?? 0) + 1);
  flameMarks.hovered = undefined;
  hideTooltip();
  byId("reset-zoom").hidden = !zoom;
  byId("flame-hint").textContent = zoom ? `Zoomed to ${stepLabel(zoom.steps[zoom.at])}` : "Double-click to zoom";
}

function sizeFlame() {
  if (layout.rows.length <= rowsInView()) layout.extendTo(2 * rowsInView());
  byId("flame-extent").style.height = `${layout.rows.length * BOX_HEIGHT}px`;
  flameCanvas.style.height = `${flameScroller.clientHeight}px`;
}

function drawFlame() {
  sizeFlame();
  const { scrollTop, clientHeight } = flameScroller;
  const context = blankContext(flameCanvas, flameCanvas.clientWidth, clientHeight);
  context.font = `500 12px ${getComputedStyle(flameCanvas).fontFamily}`;
  context.textBaseline = "middle";
  context.translate(0, -scrollTop);
  paintBoxes(context, layout.rows.slice(Math.floor(scrollTop / BOX_HEIGHT), rowsInView()), flameMarks);
}
