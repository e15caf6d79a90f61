// The boxes of the flame graph, row by row. Only boxes wide enough to see are ever opened.
//
// A box stands for some stacks, its members, that end in the same function or line, its key. Bottom up, each member
// has an origin: the leaf whose self time came by way of it.
import { childrenOf, costs } from "./costs.js";
import { stacks } from "./profile.js";

const NARROWEST_PIXELS = 0.5;
/** Rows below the view are laid out until this many members were visited, and the rest when they are scrolled to. */
const LAYOUT_BUDGET = 150_000;

export class FlameLayout {
  #visited = 0;

  /** Follows `zoom` as far as it leads. */
  constructor({ inverted, byLine, zoom }, width) {
    this.inverted = inverted;
    this.keys = byLine ? stacks.frame : stacks.function;
    const { ns, variance } = costs.whole;
    this.focus = { key: -1, parent: null, row: 0, x: 0, width, ns, variance, members: [-1] };
    this.rows = [[this.focus]];
    for (const key of zoom) {
      const box = this.#open(this.focus).find((child) => child.key === key);
      if (!box) break;
      this.focus = Object.assign(box, { x: 0, width });
      this.rows.push([box]);
    }
    this.pixelsPerNs = width / this.focus.ns;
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

  /** The deepest box along a path of keys. */
  follow(path) {
    let [[box]] = this.rows;
    for (const key of path) {
      const child = this.rows[box.row + 1]?.find((candidate) => candidate.parent === box && candidate.key === key);
      if (!child) break;
      box = child;
    }
    return box;
  }

  #placeChildren(parent) {
    const children = this.#open(parent).filter((box) => box.ns * this.pixelsPerNs >= NARROWEST_PIXELS);
    let { x } = parent;
    for (const box of children.sort((a, b) => b.ns - a.ns || a.key - b.key)) {
      box.x = x;
      box.width = box.ns * this.pixelsPerNs;
      x += box.width;
    }
    return children;
  }

  #open(parent) {
    const { own, ownVariance, total, totalVariance } = costs.stacks;
    const [weights, variances] = this.inverted ? [own, ownVariance] : [total, totalVariance];
    const boxes = new Map();
    const add = (stack, origin) => {
      const key = this.keys[stack];
      let box = boxes.get(key);
      if (!box) {
        box = { key, parent, row: parent.row + 1, x: 0, width: 0, ns: 0, variance: 0, members: [], origins: [] };
        boxes.set(key, box);
      }
      box.ns += weights[origin];
      box.variance += variances[origin];
      box.members.push(stack);
      if (this.inverted) box.origins.push(origin);
      this.#visited++;
    };

    if (!this.inverted) {
      for (const member of parent.members) for (const child of childrenOf(member)) add(child, child);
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

export function pathTo(box) {
  const path = [];
  for (let step = box; step.parent; step = step.parent) path.push(step.key);
  return path.reverse();
}
