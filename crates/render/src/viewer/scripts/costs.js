// The time of stacks, functions, calls and lines within a selection. A sample counts once towards each total, however
// deep the recursion: once a stack is counted, the rest of its subtree is passed over.
import { firstSampleFrom, functions, layers, stacks, threads } from "./profile.js";

function costColumns(length) {
  const column = () => new Float64Array(length);
  return { own: column(), total: column(), ownVariance: column(), totalVariance: column() };
}

/** The costs in the selection. They are refilled in place, because a drag does that for every frame. */
export const costs = {
  whole: { ns: 0, samples: 0, variance: 0 },
  threads: new Float64Array(threads.length),
  layers: new Float64Array(layers.length),
  stacks: costColumns(stacks.count),
  functions: costColumns(functions.length),
};

/** For each thread, the run of its samples that is in the costs. */
const weighed = threads.map(() => ({ from: 0, to: 0 }));

/** `range` is in microseconds, or null. An empty set of threads means all. */
export function weigh(range, chosenThreads) {
  threads.forEach((thread, index) => {
    const from = range ? firstSampleFrom(thread, range.start) : 0;
    const last = range ? firstSampleFrom(thread, Math.floor(range.end) + 1) : thread.times.length;
    const to = chosenThreads.size === 0 || chosenThreads.has(index) ? last : from;
    // Only the samples that enter or leave the selection are visited.
    costs.threads[index] += addSamples(thread, weighed[index].to, to) + addSamples(thread, from, weighed[index].from);
    weighed[index] = { from, to };
  });
  weighCallers();
  weighFunctions();
}

/** Takes the samples away instead, if `to` comes before `from`. Returns the change in time. */
function addSamples({ weights, counts, stacks: stackIds }, from, to) {
  const { own, ownVariance } = costs.stacks;
  const sign = Math.sign(to - from);
  let ns = 0;
  let samples = 0;
  let variance = 0;
  for (let index = Math.min(from, to), end = Math.max(from, to); index < end; index++) {
    const weight = sign * weights[index];
    const spread = counts[index] > 0 ? (weight * weights[index]) / counts[index] : 0;
    own[stackIds[index]] += weight;
    ownVariance[stackIds[index]] += spread;
    ns += weight;
    samples += counts[index];
    variance += spread;
  }
  costs.whole.ns += ns;
  costs.whole.samples += sign * samples;
  costs.whole.variance += variance;
  return ns;
}

function weighCallers() {
  const { own, total, ownVariance, totalVariance } = costs.stacks;
  const { parent } = stacks;
  total.set(own);
  totalVariance.set(ownVariance);
  for (let stack = stacks.count - 1; stack >= 0; stack--) {
    if (parent[stack] >= 0) {
      total[parent[stack]] += total[stack];
      totalVariance[parent[stack]] += totalVariance[stack];
    }
  }
}

function weighFunctions() {
  const { own, total, ownVariance, totalVariance } = costs.stacks;
  const { function: functionOf, end, count } = stacks;
  const sums = costs.functions;
  [costs.layers, ...Object.values(sums)].forEach((column) => column.fill(0));
  const countedUntil = new Int32Array(functions.length);
  for (let stack = 0; stack < count; stack++) {
    const id = functionOf[stack];
    if (own[stack] > 0) {
      sums.own[id] += own[stack];
      sums.ownVariance[id] += ownVariance[stack];
    }
    if (stack >= countedUntil[id]) {
      countedUntil[id] = end[stack];
      sums.total[id] += total[stack];
      sums.totalVariance[id] += totalVariance[stack];
    }
  }
  functions.forEach(({ layer }, id) => (costs.layers[layer] += sums.own[id]));
}

/** The time during which any function marked in `matches` was on the stack. */
export function matchedTime(matches) {
  let ns = 0;
  for (let stack = 0; stack < stacks.count; stack++) {
    if (matches[stacks.function[stack]]) {
      ns += costs.stacks.total[stack];
      stack = stacks.end[stack] - 1;
    }
  }
  return ns;
}

/** The stacks that have time, and `value` in a column such as `stacks.function`. */
export function stacksWith(column, value) {
  const found = [];
  for (let stack = column.indexOf(value); stack >= 0; stack = column.indexOf(value, stack + 1)) {
    if (costs.stacks.total[stack] > 0) found.push(stack);
  }
  return found;
}

export function childrenOf(stack) {
  const children = [];
  const end = stack < 0 ? stacks.count : stacks.end[stack];
  for (let child = stack + 1; child < end; child = stacks.end[child]) {
    if (costs.stacks.total[child] > 0) children.push(child);
  }
  return children;
}

/** The total of some stacks for each of their keys, heaviest first, as { key, ns }. */
export function totalsBy(members, keyOf) {
  const sums = new Map();
  for (const stack of Int32Array.from(members).sort()) {
    const key = keyOf(stack);
    if (!sums.has(key)) sums.set(key, { key, ns: 0, until: 0 });
    const sum = sums.get(key);
    if (stack >= sum.until) {
      sum.ns += costs.stacks.total[stack];
      sum.until = stacks.end[stack];
    }
  }
  return [...sums.values()].sort((a, b) => b.ns - a.ns);
}

/**
 * For each key of some stacks, given in order: its self and total time, the total by the layer in which it was spent,
 * and a frame that has the key. The split is the growth of running sums over each outermost subtree.
 */
export function splitBy(members, keyOf) {
  const { own, total } = costs.stacks;
  const { frame, end, layer } = stacks;
  const running = new Float64Array(layers.length);
  const found = new Map();
  const open = [];
  let position = 0;
  const advance = (to) => {
    for (let stack = position; stack < to; stack++) running[layer[stack]] += own[stack];
    position = to;
  };
  const add = (entry, sign) => {
    for (let index = 0; index < running.length; index++) entry.layers[index] += sign * running[index];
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
    if (!found.has(key))
      found.set(key, { own: 0, total: 0, layers: layers.map(() => 0), frame: frame[stack], until: 0 });
    const entry = found.get(key);
    entry.own += own[stack];
    if (stack >= entry.until) {
      if (open.length > 0) advance(stack);
      position = stack;
      entry.total += total[stack];
      entry.until = end[stack];
      add(entry, -1);
      open.push(entry);
    }
  }
  closeBefore(stacks.count);
  return found;
}
