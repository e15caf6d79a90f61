// The chosen function: its time, its callers and callees, and its source.
import { childrenOf, costs, splitBy, stacksWith, totalsBy } from "./costs.js";
import { byId, element, span } from "./dom.js";
import { formatCount, formatDuration, formatMargin, formatPercent } from "./figures.js";
import { FRAME_FLAGS, frames, functions, layers, stacks } from "./profile.js";
import { openSource, weighSource } from "./source.js";
import { choose, state, watch } from "./state.js";
import { functionName, meter } from "./theme.js";

const MOST_CALLS = 50;

export function setUpInspector() {
  watch(["chosen", "costs"], (changes) => {
    if (!state.chosen) return;
    const { id, members } = state.chosen;
    const all = stacksWith(stacks.function, id);
    drawCosts(id, all);
    drawCalls(
      "callers",
      totalsBy(all, (stack) => stacks.function[stacks.parent[stack]]),
    );
    drawCalls(
      "callees",
      totalsBy(all.flatMap(childrenOf), (stack) => stacks.function[stack]),
    );
    if (changes.has("chosen")) {
      drawIdentity(id, members ?? all);
      openSource(id, members ?? all);
    } else {
      weighSource();
    }
  });
}

function drawIdentity(id, members) {
  const { name, fullName, home, layer, inferred } = functions[id];
  const has = (flag) => members.some((stack) => frames.flags[stacks.frame[stack]] & flag);
  const remarks = [
    has(FRAME_FLAGS.inlined) && "inlined",
    has(FRAME_FLAGS.compiled) && "compiled",
    inferred && "name inferred",
  ];
  Object.assign(byId("chosen-name"), { textContent: name, title: fullName ?? name });
  byId("chosen-home").replaceChildren(
    element("span.tag", { style: `background: ${layers[layer].color}; color: #141821` }, layers[layer].name),
    span("clipped", home),
    ...remarks.filter(Boolean).map((remark) => span("tag", remark)),
  );
}

function drawCosts(id, all) {
  const { whole } = costs;
  const { own, ownVariance, total, totalVariance } = costs.functions;
  const tile = (name, ns, variance, parts) => {
    const figures = [
      element("b", {}, formatPercent(ns, whole.ns)),
      span("quiet", ns > 0 ? formatMargin(ns, variance, whole) : ""),
      span("figure", formatDuration(ns)),
    ];
    return element("div", {}, element("dt.caption", {}, name), element("dd", {}, ...figures, meter(parts, whole.ns)));
  };
  const split = splitBy(all, () => id).get(id)?.layers ?? [];
  byId("chosen-costs").replaceChildren(
    tile("Self", own[id], ownVariance[id], [[functions[id].layer, own[id]]]),
    tile("Total, with callees", total[id], totalVariance[id], split.entries()),
  );
}

function drawCalls(listId, totals) {
  const list = byId(listId);
  const calls = totals.filter(({ key }) => key !== undefined);
  const entry = ({ key, ns }) =>
    element(
      "button",
      { onclick: () => choose(key) },
      functionName(key),
      span("figure.quiet", formatPercent(ns, costs.whole.ns)),
    );
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren(...calls.slice(0, MOST_CALLS).map(entry));
  if (calls.length === 0) list.append(element("p.nothing", {}, "None"));
  if (calls.length > MOST_CALLS)
    list.append(element("p.nothing", {}, `and ${formatCount(calls.length - MOST_CALLS)} more`));
  if (hadFocus) (list.querySelector("button") ?? byId("source")).focus();
}
