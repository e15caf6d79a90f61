// Drawing the boxes of the flame graph, and describing one.
import { formatAmount, formatMargin } from "./amounts.js";
import { element } from "./common/dom.js";
import { state } from "./common/store.js";
import { isDark, themeColor } from "./common/theme.js";
import { costs } from "./costs.js";
import { functionOfStep, stepLabel } from "./paths.js";
import { functions, layers, placeOf } from "./profile.js";
import { found } from "./search.js";
import { share, swatch } from "./tags.js";
import { stacks } from "./tree.js";

export const BOX_HEIGHT = 21;
const LABEL_PADDING = 6;
const LABEL_INK = "#141821";
const DIMMED = 0.2;
/** The opacity of libraries and the runtime. */
const LIBRARY_STRENGTH = { light: 0.66, dark: 0.85 };

export const isFoundBox = (box) => box.members.some((stack) => found.frames[stacks.frame[stack]]);

export const hidesFrames = (box) => box.parent !== null && box.members.some((stack) => stacks.hides?.[stack]);

export function boxLabel(box) {
  if (box.parent) return stepLabel(box.step);
  return box.value === 0 ? "No samples here" : state.zoom ? "zoomed" : "all";
}

/** `marks` has the box that the keyboard is on, and the one under the pointer. */
export function paintBoxes(context, rows, marks) {
  const chosenId = state.chosen && functionOfStep(state.chosen.steps[state.chosen.at]);
  const look = { text: themeColor("text"), library: LIBRARY_STRENGTH[isDark() ? "dark" : "light"], chosenId, ...marks };
  for (const row of rows) for (const box of row) paintBox(context, box, look);
}

export function describeBox(box, layout) {
  if (!box.parent) return [element("b", {}, boxLabel(box)), element("p", {}, formatAmount(box.value, box.variance))];
  const margin = formatMargin(box.value, box.variance, costs.whole);
  const amount = `${formatAmount(box.value, box.variance)} · ${share(box.value)} ${margin}`;
  const { name, home, layer } = functions[functionOfStep(box.step)];
  const place = box.step < 0 ? placeOf(~box.step) : home;
  const own = state.isInverted ? 0 : box.members.reduce((value, stack) => value + layout.costs.own[stack], 0);
  return [
    element("b", {}, name),
    element("p.quiet", {}, swatch(layer), ` ${[layers[layer].name, place].filter(Boolean).join(" · ")}`),
    element("p", {}, own > 0 ? `${amount} · self ${formatAmount(own)}` : amount),
    ...(hidesFrames(box) ? [element("p.quiet", {}, "The frames inside it are folded. Double-click to see them.")] : []),
  ];
}

function paintBox(context, box, look) {
  const id = box.parent && functionOfStep(box.step);
  const isDim = id === null || (found.frames !== null && !(found.functions[id] && isFoundBox(box)));
  const [y, width, height] = [box.row * BOX_HEIGHT, box.width > 2 ? box.width - 1 : box.width, BOX_HEIGHT - 1];
  context.fillStyle = id === null ? themeColor("border") : layers[functions[id].layer].color;
  context.globalAlpha = found.frames || functions[id]?.users ? 1 : look.library;
  if (isDim) context.globalAlpha = id === null ? 0.7 : DIMMED;
  if (width < 4) {
    context.fillRect(box.x, y, width, height);
  } else {
    context.beginPath();
    context.roundRect(box.x, y, width, height, 3);
    context.fill();
  }

  context.globalAlpha = 1;
  if (box === look.cursor || box === look.hovered || (id !== null && id === look.chosenId && width >= 4)) {
    const line = box === look.cursor ? 2 : 1;
    Object.assign(context, { strokeStyle: look.text, lineWidth: line });
    context.beginPath();
    context.roundRect(box.x + line / 2, y + line / 2, Math.max(0, width - line), height - line, 3);
    context.stroke();
  }
  if (width > 4 * LABEL_PADDING) {
    context.fillStyle = isDim ? look.text : LABEL_INK;
    paintLabel(context, box, y + height / 2 + 0.5, width - 2 * LABEL_PADDING);
  }
}

/** The name, cut to fit, and the share if there is room for that too. */
function paintLabel(context, box, y, room) {
  const measure = (text) => context.measureText(text).width;
  let label = (hidesFrames(box) ? "+ " : "") + boxLabel(box);
  const [needed, figure] = [measure(label), share(box.value)];
  if (needed > room) {
    const characters = [...label];
    let count = Math.floor((characters.length * room) / needed);
    do label = `${characters.slice(0, count).join("")}…`;
    while (measure(label) > room && --count > 0);
    if (count < 3) return;
  }
  context.fillText(label, box.x + LABEL_PADDING, y);
  if (needed + LABEL_PADDING + measure(figure) < room) {
    context.globalAlpha = 0.7;
    context.fillText(figure, box.x + 2 * LABEL_PADDING + needed, y);
  }
}
