// The ways from one selected path to the next.
import { state, update } from "./common/store.js";
import { costs } from "./costs.js";
import { endsOf, functionStep, lineStep, pathOf, pathTotals, shownStack } from "./paths.js";
import { kinds } from "./profile.js";
import { foldedTree, stacks, wholeTree } from "./tree.js";

export const choose = (chosen) => update({ chosen });

export const chooseFunction = (id) => choose(pathOf([id]));

export const chooseLine = (stack) => choose(pathOf([lineStep(stack)]));

/** The steps below stay, so the walk never strays into stacks that do not reach where it began. */
export function goToCaller(step) {
  const { steps, at } = state.chosen;
  choose({ ...state.chosen, steps: at > 0 ? steps.with(at - 1, step) : [step, ...steps], at: Math.max(0, at - 1) });
}

export function goToCallee(step) {
  const { steps, at } = state.chosen;
  choose({ ...state.chosen, steps: at + 1 < steps.length ? steps : [...steps, step], at: at + 1 });
}

/** Folds or unfolds the libraries, and takes the selection and the zoom along. */
export function setFolded(isFolded, { chosen, zoom } = state) {
  if (isFolded === state.isFolded) return;
  const tree = isFolded ? foldedTree : wholeTree;
  update({ isFolded, chosen: chosen && translate(chosen, tree), zoom: zoom && translate(zoom, tree) });
}

/** The path to the step on show in the other tree, by way of its heaviest stack. */
function translate(path, tree) {
  if (foldedTree === wholeTree || endsOf(path).length === 0) return path;
  let stack = counterpart(shownStack(path, pathTotals(path)[0].stack));
  const stepOf = path.steps[path.at] < 0 ? lineStep : functionStep;
  const steps = [stepOf(stack, tree)];
  while (path.isRooted && (stack = tree.parent[stack]) >= 0) steps.push(stepOf(stack, tree));
  return pathOf(steps.reverse(), { isRooted: path.isRooted });
}

function counterpart(stack) {
  if (stacks.frame === wholeTree.frame) return foldedTree.foldedOf[stack];
  const below = stacks.kindOrder.subarray(stacks.firstKind[stack], stacks.firstKind[stacks.end[stack]]);
  const heaviest = below.reduce((one, other) => (costs.kinds[other] > costs.kinds[one] ? other : one), below[0]);
  const isIt = (it) => foldedTree.foldedOf[it] === stack && wholeTree.frame[it] === stacks.frame[stack];
  let found = wholeTree.frame.indexOf(stacks.frame[stack]);
  for (let it = kinds.stack[heaviest]; it >= 0; it = wholeTree.parent[it]) if (isIt(it)) found = it;
  return found;
}
