// Paths through the stacks, which is what the user selects and zooms to.
//
// A path has `steps` from a caller down to a callee, of which the one numbered `at` is on show. A step is the number of
// a function, or the complement of a frame's place for a function at one line. With `isRooted` the first step has no
// caller, and with `isOwn` only the last step's own weight counts. A path's `ends` are the stacks that its last step
// can be; all of its weight is theirs.
import { frames, functions } from "./profile.js";
import { totalsBy } from "./splits.js";
import { stacks } from "./tree.js";

const knownEnds = new WeakMap();

export const pathOf = (steps, options = {}) => ({
  steps,
  at: steps.length - 1,
  isRooted: false,
  isOwn: false,
  ...options,
});

export const functionStep = (stack, tree = stacks) => tree.function[stack];

export const lineStep = (stack, tree = stacks) => ~frames.place[tree.frame[stack]];

export const functionOfStep = (step) => (step >= 0 ? step : frames.function[~step]);

export function stepLabel(step) {
  const line = step < 0 ? frames.line[~step] : 0;
  return functions[functionOfStep(step)].name + (line > 0 ? `:${line}` : "");
}

export function ancestor(stack, levels) {
  for (let level = 0; level < levels; level++) stack = stacks.parent[stack];
  return stack;
}

/** In order, and whether or not they have weight just now. */
export function endsOf(path) {
  if (knownEnds.get(path)?.tree !== stacks.frame) knownEnds.set(path, { tree: stacks.frame, ends: findEnds(path) });
  return knownEnds.get(path).ends;
}

/** The stack of the step on show, on the way to one of a path's ends. */
export const shownStack = (path, end) => ancestor(end, path.steps.length - 1 - path.at);

/** The weight of a path, split by a key of the step on show. */
export function pathTotals(path, keyOf = () => 0) {
  return totalsBy(endsOf(path), (end) => keyOf(shownStack(path, end)), path.isOwn);
}

export const PATH_CODEC = {
  encode: (path) =>
    path ? `${path.isRooted ? "r" : ""}${path.isOwn ? "o" : ""}${path.at}_${path.steps.join(".")}` : "",
  decode(text) {
    const [, rooted, own, at, list] = /^(r?)(o?)(\d+)_([-\d.]+)$/.exec(text) ?? [];
    const steps = list?.split(".").map(Number) ?? [];
    const isStep = (step) => Number.isInteger(step) && -frames.count <= step && step < functions.length;
    if (!(Number(at) < steps.length) || !steps.every(isStep)) return undefined;
    return { steps, at: Number(at), isRooted: rooted !== "", isOwn: own !== "" };
  },
};

function findEnds({ steps, isRooted, isOwn }) {
  const last = steps.length - 1;
  const fits = (end) => {
    if (isRooted ? stacks.depth[end] !== last : stacks.depth[end] < last) return false;
    if (isOwn && stacks.firstKind[end] === stacks.firstKind[end + 1]) return false;
    for (let index = last, stack = end; index >= 0; index--, stack = stacks.parent[stack]) {
      if (steps[index] !== (steps[index] >= 0 ? functionStep(stack) : lineStep(stack))) return false;
    }
    return true;
  };
  const [id, ends] = [functionOfStep(steps[last]), []];
  for (let end = stacks.function.indexOf(id); end >= 0; end = stacks.function.indexOf(id, end + 1)) {
    if (fits(end)) ends.push(end);
  }
  return ends;
}
