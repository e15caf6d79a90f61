// The flame graph: drawing it, and moving about in it with the pointer and the keyboard.
import { costs } from "./costs.js";
import { blankContext, byId, clamp, element, onKeys, span } from "./dom.js";
import { formatDuration, formatMargin, formatPercent } from "./figures.js";
import { FlameLayout, pathTo } from "./flame-layout.js";
import { frames, functions, layers, placeOf, stacks } from "./profile.js";
import { choose, state, update, watch } from "./state.js";
import { isDark, swatch, themeColor } from "./theme.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const BOX_HEIGHT = 21;
const LABEL_PADDING = 6;
const LABEL_INK = "#141821";
const DIMMED = 0.2;
/** The opacity of the user's own code, and of libraries and the runtime. */
const STRENGTHS = { light: { users: 1, others: 0.66 }, dark: { users: 1, others: 0.85 } };

const flameScroller = byId("flame-scroll");
const flameCanvas = byId("flame-canvas");
let layout = null;
/** The box that was last clicked or reached by keyboard. */
let cursor = null;
let hovered = null;

export function setUpFlame() {
  watch(["costs", "zoom", "inverted", "byLine"], layOutFlame);
  const presentLayers = [...new Set(stacks.layer)].sort();
  watch(["costs"], () => drawLegend(presentLayers));
  watch(["matches", "chosen", "theme"], drawFlame);
  new ResizeObserver(layOutFlame).observe(flameScroller);
  flameScroller.addEventListener("scroll", drawFlame);
  byId("reset-zoom").onclick = resetZoom;
  for (const group of document.querySelectorAll(".switch")) {
    const { setting } = group.dataset;
    [...group.children].forEach((button, index) => {
      button.onclick = () => regroupFlame(setting, index === 1);
      watch([setting], () => (button.ariaPressed = state[setting] === (index === 1)));
    });
  }

  flameCanvas.addEventListener("click", (event) => moveCursor(boxUnder(event)));
  flameCanvas.addEventListener("dblclick", (event) => zoomToBox(boxUnder(event)));
  flameCanvas.addEventListener("pointermove", (event) => hover(boxUnder(event), event));
  flameCanvas.addEventListener("pointerleave", () => hover(null));
  const step = (next) => () => moveCursor(next(cursor ?? layout.focus));
  const beside = (offset) => step((box) => layout.rows[box.row][layout.rows[box.row].indexOf(box) + offset]);
  onKeys(flameScroller, {
    ArrowUp: step((box) => box.parent),
    ArrowDown: step((box) => layout.rows[box.row + 1]?.find((child) => child.parent === box)),
    ArrowLeft: beside(-1),
    ArrowRight: beside(1),
    Enter: () => zoomToBox(cursor),
    Escape: resetZoom,
  });
}

/** Returns whether the graph was zoomed. */
export function resetZoom() {
  const wasZoomed = state.zoom.length > 0;
  update({ zoom: [] });
  return wasZoomed;
}

export function regroupFlame(setting, value) {
  cursor = null;
  update({ [setting]: value, zoom: [] });
}

function zoomToBox(box) {
  if (box) update({ zoom: pathTo(box) });
}

const functionOfBox = (box) => (box.parent ? stacks.function[box.members[0]] : null);

function boxUnder({ offsetX, offsetY }) {
  return layout.boxAt(offsetX, Math.floor((offsetY + flameScroller.scrollTop) / BOX_HEIGHT));
}

function moveCursor(box) {
  if (!box) return;
  cursor = box;
  const top = box.row * BOX_HEIGHT;
  flameScroller.scrollTop = clamp(flameScroller.scrollTop, top + BOX_HEIGHT - flameScroller.clientHeight, top);
  byId("flame-spoken").textContent = `${boxLabel(box)}, ${formatPercent(box.ns, costs.whole.ns)}`;
  if (box.parent) choose(functionOfBox(box), box.members);
  else drawFlame();
}

function hover(box, event) {
  if (box !== hovered) {
    hovered = box;
    drawFlame();
  }
  flameCanvas.style.cursor = box ? "pointer" : "";
  if (box) showTooltip(event, ...describeBox(box));
  else hideTooltip();
}

function describeBox(box) {
  const { whole } = costs;
  const share = `${formatPercent(box.ns, whole.ns)} ${formatMargin(box.ns, box.variance, whole)}`;
  const time = `${formatDuration(box.ns)} · ${share}`;
  if (!box.parent) return [element("b", {}, boxLabel(box)), element("p", {}, formatDuration(box.ns))];
  const { name, home, layer } = functions[functionOfBox(box)];
  const place = state.byLine ? placeOf(box.key) : home;
  const own = state.inverted ? 0 : box.members.reduce((ns, stack) => ns + costs.stacks.own[stack], 0);
  return [
    element("b", {}, name),
    element("p.quiet", {}, swatch(layer), ` ${[layers[layer].name, place].filter(Boolean).join(" · ")}`),
    element("p", {}, own > 0 ? `${time} · self ${formatDuration(own)}` : time),
  ];
}

function boxLabel(box) {
  if (!box.parent) return box.ns > 0 ? "all" : "No samples here";
  const line = layout.keys === stacks.frame ? frames.line[box.key] : 0;
  return functions[functionOfBox(box)].name + (line > 0 ? `:${line}` : "");
}

function drawLegend(presentLayers) {
  const share = (layer) => span("figure.quiet", formatPercent(costs.layers[layer], costs.whole.ns));
  const entry = (layer) => element("li", {}, swatch(layer), layers[layer].name, share(layer));
  byId("legend").replaceChildren(...presentLayers.map(entry));
}

function rowsInView() {
  return Math.ceil((flameScroller.scrollTop + flameScroller.clientHeight) / BOX_HEIGHT);
}

function layOutFlame() {
  layout = new FlameLayout(state, flameCanvas.clientWidth);
  layout.extendTo(rowsInView() + 1);
  cursor &&= layout.follow(pathTo(cursor));
  hovered = null;
  const isZoomed = layout.focus.row > 0;
  byId("reset-zoom").hidden = state.zoom.length === 0;
  byId("flame-hint").textContent = isZoomed
    ? `Zoomed to ${boxLabel(layout.focus)}`
    : "Click for source, double-click to zoom";
  drawFlame();
}

function drawFlame() {
  if (layout.rows.length <= rowsInView()) layout.extendTo(2 * rowsInView());
  const height = flameScroller.clientHeight;
  byId("flame-extent").style.height = `${layout.rows.length * BOX_HEIGHT}px`;
  flameCanvas.style.height = `${height}px`;
  const { scrollTop } = flameScroller;
  const context = blankContext(flameCanvas, flameCanvas.clientWidth, height);
  const colors = { text: themeColor("text"), root: themeColor("border"), ...STRENGTHS[isDark() ? "dark" : "light"] };
  context.font = `500 12px ${getComputedStyle(flameCanvas).fontFamily}`;
  context.textBaseline = "middle";
  context.translate(0, -scrollTop);
  for (const row of layout.rows.slice(Math.floor(scrollTop / BOX_HEIGHT), rowsInView())) {
    for (const box of row) drawBox(context, box, colors);
  }
}

function drawBox(context, box, colors) {
  const id = functionOfBox(box);
  const isDim = id === null || (state.matches ? !state.matches[id] : box.row < layout.focus.row);
  const [y, width, height] = [box.row * BOX_HEIGHT, box.width > 2 ? box.width - 1 : box.width, BOX_HEIGHT - 1];
  context.fillStyle = id === null ? colors.root : layers[functions[id].layer].color;
  context.globalAlpha = state.matches || functions[id]?.users ? colors.users : colors.others;
  if (isDim) context.globalAlpha = id === null ? 0.7 : DIMMED;
  if (width < 4) {
    context.fillRect(box.x, y, width, height);
  } else {
    context.beginPath();
    context.roundRect(box.x, y, width, height, 3);
    context.fill();
  }

  context.globalAlpha = 1;
  const isMarked = box === cursor && (id === null || id === state.chosen?.id);
  if (isMarked || box === hovered || (id === state.chosen?.id && width >= 4)) {
    const line = isMarked ? 2 : 1;
    Object.assign(context, { strokeStyle: colors.text, lineWidth: line });
    context.beginPath();
    context.roundRect(box.x + line / 2, y + line / 2, Math.max(0, width - line), height - line, 3);
    context.stroke();
  }
  if (width > 4 * LABEL_PADDING) {
    context.fillStyle = isDim ? colors.text : LABEL_INK;
    drawLabel(context, box, y + height / 2 + 0.5, width - 2 * LABEL_PADDING);
  }
}

/** The name, cut to fit, and the share if there is room for that too. */
function drawLabel(context, box, y, room) {
  const measure = (text) => context.measureText(text).width;
  let label = boxLabel(box);
  const [needed, share] = [measure(label), formatPercent(box.ns, costs.whole.ns)];
  if (needed > room) {
    const characters = [...label];
    let count = Math.floor((characters.length * room) / needed);
    do label = `${characters.slice(0, count).join("")}…`;
    while (measure(label) > room && --count > 0);
    if (count < 2) return;
  }
  context.fillText(label, box.x + LABEL_PADDING, y);
  if (needed + LABEL_PADDING + measure(share) < room) {
    context.globalAlpha = 0.7;
    context.fillText(share, box.x + 2 * LABEL_PADDING + needed, y);
  }
}
