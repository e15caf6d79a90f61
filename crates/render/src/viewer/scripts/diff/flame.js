// The differential flame graph. Colour is the change of a call's total, and a change within the noise has none.
import { byId, element, refill } from "../common/dom.js";
import { setUpSwitch, state, update, watch } from "../common/store.js";
import { hideTooltip, showTooltip } from "../common/tooltip.js";
import { describeChange, formatGrowth, formatRatio, growthOf, isNoise, toneOf } from "./changes.js";
import { lines, trees } from "./comparison.js";

const BOX_HEIGHT = 21;
const NARROWEST_SHARE = 0.002;
const LABELLED_SHARE = 0.03;

export const WIDTHS = { both: ([old, now]) => old + now, old: ([old]) => old, new: ([, now]) => now };

export function setUpFlame() {
  setUpSwitch(byId("folding"), "isFolded", [true, false], (isFolded) => update({ isFolded, zoom: 0 }));
  setUpSwitch(byId("widths"), "widths", Object.keys(WIDTHS));
  byId("reset-zoom").onclick = () => update({ zoom: 0 });
  byId("boxes").onpointerleave = hideTooltip;
  watch(["isFolded", "widths", "zoom"], drawFlame);
}

function drawFlame() {
  const calls = trees[state.isFolded ? 0 : 1];
  const focus = calls[state.zoom] ?? calls[0];
  const widthOf = (call) => WIDTHS[state.widths](call.total) / WIDTHS[state.widths](focus.total);
  const boxes = [];
  for (let call = focus.parent; call; call = call.parent) boxes.unshift(makeBox(call, 0, 1));
  let deepest = 0;
  for (const pending = [[focus, 0, 1]]; pending.length > 0;) {
    const [call, left, width] = pending.pop();
    boxes.push(makeBox(call, left, width));
    deepest = Math.max(deepest, call.depth);
    let next = left;
    for (const child of call.children.filter((it) => widthOf(it) >= NARROWEST_SHARE)) {
      pending.push([child, next, widthOf(child)]);
      next += widthOf(child);
    }
  }
  byId("boxes").style.height = `${(deepest + 2) * BOX_HEIGHT}px`;
  refill(byId("boxes"), ...boxes);
  byId("flame-scroll").scrollTop = (focus.depth - 1) * BOX_HEIGHT;
  byId("reset-zoom").hidden = focus.index === 0;
}

function makeBox(call, left, width) {
  const { name, home, total, index } = call;
  const strength = Math.abs(growthOf(total)) / Math.max(total[0], total[1], 1);
  const label = `${name} ${formatGrowth(total)}`;
  const tooltip = () => [
    element("b", {}, name),
    element("p.quiet", {}, home),
    element("p", {}, `${formatGrowth(total)} ${formatRatio(total)}`),
    element("p", {}, describeChange(total)),
  ];
  const properties = {
    style: `left: ${100 * left}%; width: ${100 * width}%; top: ${(call.depth + 1) * BOX_HEIGHT}px; --strength: ${strength}`,
    ariaLabel: label,
    // A click from the keyboard has no count.
    onclick: ({ detail }) => update({ place: placeOfCall(call) ?? state.place, zoom: detail ? state.zoom : index }),
    ondblclick: () => update({ zoom: index }),
    onpointermove: (event) => showTooltip(event, ...tooltip()),
  };
  return element(`button.box.${toneOf(total)}`, properties, width >= LABELLED_SHARE ? label : "");
}

/** The line that changed most in the function, or in the nearest caller that is the user's. */
function placeOfCall(call) {
  let users = call;
  while (users && !users.place) users = users.parent;
  if (!users) return undefined;
  const inside = lines.filter(({ name, place }) => name === users.name && place.file === users.place.file);
  const size = ({ total }) => (isNoise(total) ? 0 : Math.abs(growthOf(total)));
  return inside.sort((a, b) => size(b) - size(a))[0]?.place ?? users.place;
}
