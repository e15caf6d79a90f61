// The steps of the chosen path, and the callers and callees by which it can go on.
import { byId, element, link, refill, span } from "./common/dom.js";
import { formatCount } from "./common/figures.js";
import { state } from "./common/store.js";
import { choose, goToCallee, goToCaller } from "./navigation.js";
import { endsOf, functionOfStep, functionStep, lineStep, pathTotals, stepLabel } from "./paths.js";
import { functions, placeOf } from "./profile.js";
import { childrenOf, totalsBy } from "./splits.js";
import { functionName, placeTag, share } from "./tags.js";
import { stacks } from "./tree.js";

const LISTED_CALLS = 50;
/** So many steps are named on each side of the one on show. */
const NAMED_STEPS = 3;

/** How many calls each list shows of the chosen path. */
let callLimits = { path: null };

export function drawCalls(path) {
  if (callLimits.path !== path) callLimits = { path, callers: LISTED_CALLS, callees: LISTED_CALLS };
  const callers = pathTotals(path, (stack) => (stacks.parent[stack] < 0 ? null : lineStep(stacks.parent[stack])));
  drawSteps(path);
  drawCallList("callers", callers, goToCaller);
  drawCallList("callees", calleesOf(path), goToCallee);
}

function calleesOf(path) {
  if (path.at + 1 < path.steps.length) return pathTotals(path, () => path.steps[path.at + 1]);
  return path.isOwn
    ? []
    : totalsBy(
        endsOf(path).flatMap((end) => childrenOf(end)),
        functionStep,
      );
}

function drawSteps(path) {
  const { steps, at } = path;
  const isNamed = (index) => Math.abs(index - at) <= NAMED_STEPS || index === steps.length - 1;
  const crumb = (step, index) => {
    if (!isNamed(index)) return index === 0 || isNamed(index - 1) ? [span("quiet", "…")] : [];
    const properties = { onclick: () => choose({ ...path, at: index }), ariaCurrent: index === at ? "step" : null };
    return [element("button.clipped", { ...properties, title: stepLabel(step) }, stepLabel(step))];
  };
  byId("steps").hidden = steps.length < 2;
  refill(byId("steps"), ...steps.flatMap(crumb));
}

function drawCallList(name, totals, go) {
  const calls = totals.filter(({ key, value }) => key !== null && value > 0);
  const entry = ({ key, value }) => {
    const id = functionOfStep(key);
    const place = placeTag(key < 0 ? placeOf(~key) : functions[id].home);
    return element("button.call", { onclick: () => go(key) }, functionName(id), place, span("figure", share(value)));
  };
  const rows = calls.slice(0, callLimits[name]).map(entry);
  if (calls.length === 0) rows.push(element("p.nothing", {}, "None"));
  if (calls.length > callLimits[name]) {
    const showMore = () => {
      callLimits[name] *= 10;
      drawCalls(state.chosen);
    };
    rows.push(link(`and ${formatCount(calls.length - callLimits[name])} more`, showMore));
  }
  refill(byId(name), ...rows);
}
