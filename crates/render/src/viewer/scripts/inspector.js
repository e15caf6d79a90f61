// The chosen path: which step of it is on show, and how much goes through it.
import { explainNoWeight } from "./absence.js";
import { formatAmount, formatMargin } from "./amounts.js";
import { drawCalls } from "./calls.js";
import { byId, element, link, span } from "./common/dom.js";
import { state, watch } from "./common/store.js";
import { costs } from "./costs.js";
import { chooseFunction } from "./navigation.js";
import { endsOf, functionOfStep, pathTotals, shownStack } from "./paths.js";
import { FRAME_FLAGS, frames, functions, layers, placeOf } from "./profile.js";
import { drawSource, setUpSource } from "./source.js";
import { splitBy, totalsBy } from "./splits.js";
import { byLayer, meter, placeTag, share } from "./tags.js";
import { stacks } from "./tree.js";

const NO_WEIGHT = { value: 0, variance: 0 };

export function setUpInspector() {
  setUpSource();
  watch(["chosen", "costs", "showsInstructions"], (changes) => {
    byId("inspector").classList.toggle("empty", !state.chosen);
    if (!state.chosen) return;
    drawIdentity(state.chosen);
    drawCosts(state.chosen);
    drawCalls(state.chosen);
    drawSource(state.chosen);
    // In a narrow window the pane is below the others.
    if (changes.has("chosen") && "ready" in document.body.dataset && byId("split-columns").offsetParent === null) {
      byId("inspector").scrollIntoView({ block: "nearest" });
    }
  });
}

function drawIdentity(path) {
  const step = path.steps[path.at];
  const { name, fullName, home, layer, inferred } = functions[functionOfStep(step)];
  const flags = endsOf(path).reduce((all, end) => all | frames.flags[stacks.frame[shownStack(path, end)]], 0);
  const remarks = [
    flags & FRAME_FLAGS.inlined && "inlined",
    flags & FRAME_FLAGS.compiled && "compiled",
    inferred && "name inferred",
  ];
  Object.assign(byId("chosen-name"), { textContent: name, title: fullName ?? name });
  byId("chosen-home").replaceChildren(
    element("span.tag", { style: `background: ${layers[layer].color}; color: #141821` }, layers[layer].name),
    placeTag(step < 0 ? placeOf(~step) : home),
    ...remarks.filter(Boolean).map((remark) => span("tag", remark)),
  );
}

function drawCosts(path) {
  const [id, ends] = [functionOfStep(path.steps[path.at]), endsOf(path)];
  const isLast = path.at === path.steps.length - 1;
  const tile = (name, { value, variance }, parts) => {
    const figures = [
      element("b", {}, share(value)),
      span("quiet", value > 0 ? formatMargin(value, variance, costs.whole) : ""),
      span("figure", formatAmount(value, variance)),
      meter(parts, costs.whole.value),
    ];
    return element("div", {}, element("dt.caption", {}, name), element("dd", {}, ...figures));
  };
  const partsOf = (isOwn) => byLayer(splitBy(ends, () => 0, isOwn).get(0)?.split ?? []);
  const total = pathTotals(path)[0] ?? NO_WEIGHT;
  const own = (isLast && totalsBy(ends, () => 0, true)[0]) || NO_WEIGHT;
  const hidesCallees = isLast && ends.some((end) => stacks.hides?.[end]);
  byId("chosen-costs").replaceChildren(
    tile(hidesCallees ? "Self, with folded frames" : "Self", own, isLast ? partsOf(true) : []),
    tile(path.steps.length > 1 ? "Total, on this path" : "Total, with callees", total, partsOf(path.isOwn)),
  );
  const all = costs.functions.total[id];
  const widen = link(`All of this function: ${share(all)}`, () => chooseFunction(id));
  byId("chosen-wider").replaceChildren(all > total.value ? widen : "");
  byId("chosen-absence").textContent = total.value > 0 ? "" : explainNoWeight();
}
