// The boxes of the flame graph, row by row. Only boxes wide enough to see are ever opened.
//
// A box stands for some stacks, its members, that end in the same function or line, its step. Bottom up, each member
// has an origin: the leaf whose self time came by way of it. A zoom keeps only the weight of its path, and so holds
// whichever way the graph is drawn.
import { addUpCallers, costColumns, costs } from "./costs.js";
import { endsOf, functionStep, lineStep, pathOf } from "./paths.js";
import { childrenOf } from "./splits.js";
import { stacks } from "./tree.js";

const NARROWEST_PIXELS = 0.5;
/** Rows below the view are laid out until this many members were visited, and the rest when they are scrolled to. */
const LAYOUT_BUDGET = 150_000;

let zoomedCosts = null;

export class FlameLayout {
  #visited = 0;

  constructor({ isInverted, isByLine, zoom }, width) {
    this.isInverted = isInverted;
    this.stepOf = isByLine ? lineStep : functionStep;
    this.costs = zoom ? costsOfPath(zoom) : costs.stacks;
    const roots = childrenOf(-1, this.costs);
    const sum = (column) => roots.reduce((value, stack) => value + column[stack], 0);
    const [value, variance] = [sum(this.costs.total), sum(this.costs.totalVariance)];
    this.root = { step: null, parent: null, row: 0, x: 0, width, value, variance, members: [-1] };
    this.rows = [[this.root]];
    this.pixelsPerValue = width / value;
    this.isComplete = false;
  }

  extendTo(rowCount) {
    this.#visited = 0;
    while (!this.isComplete && (this.rows.length < rowCount || this.#visited < LAYOUT_BUDGET)) {
      const row = this.rows.at(-1).flatMap((box) => this.#placeChildren(box));
      if (row.length > 0) this.rows.push(row);
      else this.isComplete = true;
    }
  }

  boxAt(x, row) {
    return this.rows[row]?.find((box) => box.x <= x && x < box.x + box.width);
  }

  pathTo(box) {
    const steps = [];
    for (let at = box; at.parent; at = at.parent) steps.push(at.step);
    return this.isInverted ? pathOf(steps, { at: 0, isOwn: true }) : pathOf(steps.reverse(), { isRooted: true });
  }

  /** The box of a path's step on show, if the path is one that this graph would make. */
  follow({ steps, at, isRooted, isOwn }) {
    if (this.isInverted ? !isOwn : !isRooted) return undefined;
    const way = this.isInverted ? steps.slice(at).reverse() : steps.slice(0, at + 1);
    const below = (box, step) => box && this.rows[box.row + 1]?.find((it) => it.parent === box && it.step === step);
    return way.reduce(below, this.root);
  }

  /** Of the widest boxes that have a wanted member, the one nearest to the top. */
  widest(isWanted) {
    let best;
    for (const row of this.rows.slice(1)) {
      for (const box of row) if (box.value > (best?.value ?? 0) && isWanted(box)) best = box;
    }
    return best;
  }

  #placeChildren(parent) {
    const children = this.#open(parent).filter((box) => box.value * this.pixelsPerValue >= NARROWEST_PIXELS);
    let { x } = parent;
    for (const box of children.sort((a, b) => b.value - a.value || a.step - b.step)) {
      box.x = x;
      box.width = box.value * this.pixelsPerValue;
      x += box.width;
    }
    return children;
  }

  #open(parent) {
    const { own, ownVariance, total, totalVariance } = this.costs;
    const [weights, variances] = this.isInverted ? [own, ownVariance] : [total, totalVariance];
    const boxes = new Map();
    const add = (stack, origin) => {
      const step = this.stepOf(stack);
      let box = boxes.get(step);
      if (!box) {
        box = { step, parent, row: parent.row + 1, x: 0, width: 0, value: 0, variance: 0, members: [], origins: [] };
        boxes.set(step, box);
      }
      box.value += weights[origin];
      box.variance += variances[origin];
      box.members.push(stack);
      if (this.isInverted) box.origins.push(origin);
      this.#visited++;
    };

    if (!this.isInverted) {
      for (const member of parent.members) for (const child of childrenOf(member, this.costs)) add(child, child);
    } else if (parent.row === 0) {
      for (let stack = 0; stack < stacks.count; stack++) if (own[stack] > 0) add(stack, stack);
    } else {
      parent.members.forEach((member, index) => {
        if (stacks.parent[member] >= 0) add(stacks.parent[member], parent.origins[index]);
      });
    }
    return [...boxes.values()];
  }
}

function costsOfPath(path) {
  zoomedCosts ??= costColumns();
  for (const name of ["own", "ownVariance"]) {
    zoomedCosts[name].fill(0);
    let until = 0;
    for (const end of endsOf(path)) {
      if (end < until) continue;
      until = path.isOwn ? end + 1 : stacks.end[end];
      zoomedCosts[name].set(costs.stacks[name].subarray(end, until), end);
    }
  }
  addUpCallers(zoomedCosts);
  return zoomedCosts;
}
