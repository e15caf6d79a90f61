// Sums over some of the stacks: by caller, by callee or by line.
import { costs } from "./costs.js";
import { categories, kinds } from "./profile.js";
import { stacks } from "./tree.js";

/** The stacks that have weight, and `wanted` in a column such as `stacks.function`. */
export function stacksWith(column, wanted) {
  const found = [];
  for (let stack = column.indexOf(wanted); stack >= 0; stack = column.indexOf(wanted, stack + 1)) {
    if (costs.stacks.total[stack] > 0) found.push(stack);
  }
  return found;
}

export function childrenOf(stack, { total } = costs.stacks) {
  const children = [];
  const end = stack < 0 ? stacks.count : stacks.end[stack];
  for (let child = stack + 1; child < end; child = stacks.end[child]) {
    if (total[child] > 0) children.push(child);
  }
  return children;
}

/**
 * The weight of some stacks for each of their keys, heaviest first, as { key, value, variance, stack }, where `stack`
 * is the heaviest that has the key. With `isOwn`, their callees do not count.
 */
export function totalsBy(members, keyOf, isOwn = false) {
  const { own, ownVariance, total, totalVariance } = costs.stacks;
  const [values, variances] = isOwn ? [own, ownVariance] : [total, totalVariance];
  const sums = new Map();
  for (const stack of Int32Array.from(members).sort()) {
    const key = keyOf(stack);
    if (!sums.has(key)) sums.set(key, { key, value: 0, variance: 0, stack, until: 0 });
    const sum = sums.get(key);
    if (stack < sum.until) continue;
    sum.value += values[stack];
    sum.variance += variances[stack];
    sum.until = isOwn ? 0 : stacks.end[stack];
    if (values[stack] > values[sum.stack]) sum.stack = stack;
  }
  return [...sums.values()].sort((a, b) => b.value - a.value);
}

/**
 * For each key of some stacks, given in order: its self and total weight, the total by category, and its heaviest
 * stack. The split is the growth of running sums over each outermost subtree.
 */
export function splitBy(members, keyOf, isOwn = false) {
  const { own, total } = costs.stacks;
  const { end, firstKind, kindOrder } = stacks;
  const running = new Float64Array(categories.length);
  const found = new Map();
  const open = [];
  let position = 0;
  const advance = (to) => {
    for (let at = firstKind[position]; at < firstKind[to]; at++) {
      running[kinds.category[kindOrder[at]]] += costs.kinds[kindOrder[at]];
    }
    position = to;
  };
  const add = (entry, sign) => {
    for (let index = 0; index < running.length; index++) entry.split[index] += sign * running[index];
  };
  const closeBefore = (stack) => {
    while (open.length > 0 && open[open.length - 1].until <= stack) {
      advance(open[open.length - 1].until);
      add(open.pop(), 1);
    }
  };
  for (const stack of members) {
    closeBefore(stack);
    const key = keyOf(stack);
    if (!found.has(key)) found.set(key, { own: 0, total: 0, split: categories.map(() => 0), stack, until: 0 });
    const entry = found.get(key);
    entry.own += own[stack];
    if (stack >= entry.until) {
      if (open.length > 0) advance(stack);
      position = stack;
      entry.total += isOwn ? own[stack] : total[stack];
      entry.until = isOwn ? stack + 1 : end[stack];
      if (total[stack] > total[entry.stack]) entry.stack = stack;
      add(entry, -1);
      open.push(entry);
    }
  }
  closeBefore(stacks.count);
  return found;
}
