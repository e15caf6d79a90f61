// The weight of kinds, stacks and functions within the selected range, tracks and regions. A sample counts once towards
// each total, however deep the recursion: once a stack is counted, the rest of its subtree is passed over.
import { state } from "./common/store.js";
import { KIND_FLAGS, categories, firstSampleFrom, functions, kinds, layers } from "./profile.js";
import { regionSets, regions, series, tracks } from "./profile.js";
import { foldedTree, stacks, wholeTree } from "./tree.js";

export function costColumns(length = Math.max(wholeTree.count, foldedTree.count)) {
  const column = () => new Float64Array(length);
  return { own: column(), total: column(), ownVariance: column(), totalVariance: column() };
}

/** They are refilled in place, because a drag does that for every frame. */
export const costs = {
  whole: { value: 0, samples: 0, variance: 0 },
  /** What idle threads or tasks have, whether or not it is set aside. */
  idle: 0,
  tracks: new Float64Array(tracks.length),
  regions: new Float64Array(regions.length),
  layers: new Float64Array(layers.length),
  kinds: new Float64Array(kinds.count),
  kindVariances: new Float64Array(kinds.count),
  stacks: costColumns(),
  functions: costColumns(functions.length),
};

/** For each kind, all that lies in the range and the tracks, and whether it counts. */
const inRange = { values: new Float64Array(kinds.count), variances: new Float64Array(kinds.count) };
inRange.samples = new Float64Array(kinds.count);
const doesCount = new Uint8Array(kinds.count);
/** For each track, the run of its samples that is in there. */
const weighed = new Array(tracks.length);
/** What was added for the waits that cross an edge of the range, as arguments of `addToKind`. */
let cuts = [];

export const isInMeasure = (kind) => state.measure.hasWaits || !(kinds.flags[kind] & KIND_FLAGS.wait);

export const isIdle = (kind) => state.measure.hasWaits && (kinds.flags[kind] & KIND_FLAGS.idle) !== 0;

/** Starts again, for another measure or another choice of kinds. */
export function clearCosts() {
  [costs.tracks, ...Object.values(inRange)].forEach((column) => column.fill(0));
  weighed.fill({ from: 0, to: 0 });
  cuts = [];
  const isChosen = regionSets.map((set) => state.regions.size === 0 || set.some((region) => state.regions.has(region)));
  for (let kind = 0; kind < kinds.count; kind++) {
    doesCount[kind] = isInMeasure(kind) && (state.showsIdle || !isIdle(kind)) && isChosen[kinds.regionSet[kind]];
  }
}

export function weigh() {
  const { range } = state;
  for (const [track, kind, ...amounts] of cuts.splice(0)) addToKind(track, kind, ...amounts.map((amount) => -amount));
  series[state.measure.series].forEach((samples, track) => {
    const isChosen = state.tracks.size === 0 || state.tracks.has(track);
    const from = range ? firstSampleFrom(samples, range.start) : 0;
    const to = !isChosen ? from : range ? firstSampleFrom(samples, range.end + 1) : samples.times.length;
    // Only the samples that enter or leave the selection are visited.
    addSamples(track, samples, weighed[track].to, to);
    addSamples(track, samples, from, weighed[track].from);
    weighed[track] = { from, to };
    if (range && isChosen) cutWaits(track, samples, range);
  });
  weighKinds();
  addUpCallers(costs.stacks);
  weighFunctions();
}

const varianceOf = ({ values, deviations }, index) =>
  (deviations[index] > 0 ? deviations[index] - 1 : values[index]) ** 2;

function addToKind(track, kind, value, variance, samples) {
  inRange.values[kind] += value;
  inRange.variances[kind] += variance;
  inRange.samples[kind] += samples;
  costs.tracks[track] += doesCount[kind] * value;
}

/** Takes the samples away instead, if `to` comes before `from`. */
function addSamples(track, samples, from, to) {
  const { values, counts, kinds: kindOf } = samples;
  const sign = Math.sign(to - from);
  for (let index = Math.min(from, to), end = Math.max(from, to); index < end; index++) {
    addToKind(track, kindOf[index], sign * values[index], sign * varianceOf(samples, index), sign * counts[index]);
  }
}

/** A wait can be long, and only its part in the range counts, as in `Sample::within`. */
function cutWaits(track, samples, { start, end }) {
  const { times, values, counts, kinds: kindOf, earliest } = samples;
  const { from, to } = weighed[track];
  const add = (index, ...amounts) => {
    cuts.push([track, kindOf[index], ...amounts]);
    addToKind(...cuts.at(-1));
  };
  const cut = (index) => {
    if (!(kinds.flags[kindOf[index]] & KIND_FLAGS.wait)) return;
    const part = 1e3 * Math.min(times[index], end) - Math.max(1e3 * times[index] - values[index], 1e3 * start);
    const count = Math.ceil((counts[index] * part) / values[index]);
    if (index < to) add(index, -values[index], -varianceOf(samples, index), -counts[index]);
    if (part > 0) add(index, part, count > 0 ? part ** 2 / count : 0, count);
  };
  for (let index = from; index < to && earliest[index] < start; index++) cut(index);
  for (let index = to; earliest[index] < end; index++) cut(index);
}

function weighKinds() {
  const { own, ownVariance } = costs.stacks;
  [own, ownVariance, costs.layers, costs.regions, costs.kinds].forEach((column) => column.fill(0));
  const whole = { value: 0, samples: 0, variance: 0 };
  costs.idle = 0;
  for (let kind = 0; kind < kinds.count; kind++) {
    const [value, variance] = [inRange.values[kind], Math.max(0, inRange.variances[kind])];
    if (value <= 0 || !isInMeasure(kind)) continue;
    if (isIdle(kind) && (state.regions.size === 0 || isInChosenRegion(kind))) costs.idle += value;
    if (state.showsIdle || !isIdle(kind))
      for (const at of regionSets[kinds.regionSet[kind]]) costs.regions[at] += value;
    if (!doesCount[kind]) continue;
    costs.kinds[kind] = value;
    costs.kindVariances[kind] = variance;
    costs.layers[categories[kinds.category[kind]].layer] += value;
    own[stacks.ofKind[kind]] += value;
    ownVariance[stacks.ofKind[kind]] += variance;
    whole.value += value;
    whole.samples += inRange.samples[kind];
    whole.variance += variance;
  }
  costs.whole = whole;
}

const isInChosenRegion = (kind) => regionSets[kinds.regionSet[kind]].some((region) => state.regions.has(region));

/** Fills the totals of stacks from their own weights. */
export function addUpCallers({ own, total, ownVariance, totalVariance }) {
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
  Object.values(sums).forEach((column) => column.fill(0));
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
}
