// The tree of stacks, with all frames or with the libraries folded.
//
// Stacks are in preorder: the descendants of stack `s` are the stacks from `s + 1` up to `end[s]`. Every walk is
// therefore a loop, however deep the stacks are. The kinds that end in `s` are those in `kindOrder` from `firstKind[s]`
// up to `firstKind[s + 1]`.
import { payload, unpack } from "./common/payload.js";
import { frames, functions, kinds } from "./profile.js";

/** These stand for missing callers, so they stay even above the user's first frame. */
const GAPS = ["[truncated]", "[unwind failed]", "[thinned]"];

export const wholeTree = makeTree(unpack(payload.stacks.frame), unpack(payload.stacks.size), kinds.stack);
/** `foldedOf` leads there from the whole tree, and `hides` marks the stacks below which frames were taken out. */
export const foldedTree = foldLibraries();
/** The one that is on show. */
export const stacks = {};

export function useTree(isFolded) {
  Object.assign(stacks, { hides: null }, isFolded ? foldedTree : wholeTree);
}

/** For each stack, the nearest one at or above it whose frame is wanted. */
export function innermost(isWanted, tree = stacks) {
  const wanted = frames.function.map((_, frame) => isWanted(frame));
  const found = new Int32Array(tree.count);
  for (let stack = 0; stack < tree.count; stack++) {
    const parent = tree.parent[stack];
    found[stack] = wanted[tree.frame[stack]] ? stack : parent < 0 ? -1 : found[parent];
  }
  return found;
}

/** Remembers what `work` has made of each tree. */
export function perTree(work) {
  const made = new Map();
  return () => made.get(stacks.frame) ?? made.set(stacks.frame, work()).get(stacks.frame);
}

function makeTree(frame, size, ofKind) {
  const count = frame.length;
  const [parent, end, depth, fn, file] = [0, 1, 2, 3, 4].map(() => new Int32Array(count));
  for (let stack = 0; stack < count; stack++) {
    let above = stack - 1;
    while (above >= 0 && end[above] <= stack) above = parent[above];
    parent[stack] = above;
    end[stack] = stack + size[stack];
    depth[stack] = above < 0 ? 0 : depth[above] + 1;
    fn[stack] = frames.function[frame[stack]];
    file[stack] = frames.file[frame[stack]];
  }
  const [firstKind, kindOrder] = [new Int32Array(count + 1), new Int32Array(kinds.count)];
  for (const stack of ofKind) firstKind[stack]++;
  for (let stack = 1; stack <= count; stack++) firstKind[stack] += firstKind[stack - 1];
  ofKind.forEach((stack, kind) => (kindOrder[--firstKind[stack]] = kind));
  return { count, frame, parent, end, depth, function: fn, file, ofKind, firstKind, kindOrder };
}

/**
 * Keeps the user's frames, the frames that those call, and states. A stack with none of the user's stays whole.
 * The result is the whole tree itself if that takes nothing out.
 */
function foldLibraries() {
  const { count, frame, parent } = wholeTree;
  const users = innermost((it) => frames.users[it], wholeTree);
  const isKept = (stack) =>
    users[stack] < 0 || [stack, parent[stack]].includes(users[stack]) || functions[wholeTree.function[stack]].isState;
  const isFirstOfUser = (stack) => users[stack] === stack && parent[stack] >= 0 && users[parent[stack]] < 0;
  if (frame.every((_, stack) => isKept(stack) && !isFirstOfUser(stack))) return wholeTree;

  const gaps = innermost((it) => GAPS.includes(functions[frames.function[it]].name), wholeTree);
  const [parents, nodeFrames, known] = [[], [], new Map()];
  const child = (above, itsFrame) => {
    const key = (above + 1) * frames.count + itsFrame;
    if (!known.has(key)) {
      known.set(key, parents.push(above) - 1);
      nodeFrames.push(itsFrame);
    }
    return known.get(key);
  };
  const nodeOf = new Int32Array(count);
  for (let stack = 0; stack < count; stack++) {
    let above = parent[stack] < 0 ? -1 : nodeOf[parent[stack]];
    if (isFirstOfUser(stack)) above = gaps[stack] < 0 ? -1 : child(-1, frame[gaps[stack]]);
    nodeOf[stack] = isKept(stack) ? child(above, frame[stack]) : above;
  }

  const { rows, sizes } = inPreorder(parents);
  const [rowFrames, rowSizes] = [new Int32Array(rows.length), new Int32Array(rows.length)];
  rows.forEach((row, node) => ([rowFrames[row], rowSizes[row]] = [nodeFrames[node], sizes[node]]));
  const foldedOf = nodeOf.map((node) => rows[node]);
  const hides = new Uint8Array(rows.length);
  foldedOf.forEach((row, stack) => (hides[row] ||= !isKept(stack)));
  const ofKind = kinds.stack.map((stack) => foldedOf[stack]);
  return { ...makeTree(rowFrames, rowSizes, ofKind), foldedOf, hides };
}

/** For nodes that come after their parents: the row of each, and the size of its subtree. */
function inPreorder(parents) {
  const sizes = new Int32Array(parents.length).fill(1);
  for (let node = parents.length - 1; node >= 0; node--) if (parents[node] >= 0) sizes[parents[node]] += sizes[node];
  // The first entry is for the roots.
  const [rows, nextChildRow] = [new Int32Array(parents.length), new Int32Array(parents.length + 1)];
  parents.forEach((parent, node) => {
    rows[node] = nextChildRow[parent + 1];
    nextChildRow[parent + 1] += sizes[node];
    nextChildRow[node + 1] = rows[node] + 1;
  });
  return { rows, sizes };
}
