// The profile that `data.rs` wrote into the page, in typed arrays. In a column of indices, -1 is none.
import { payload, unpack } from "./common/payload.js";

export const FRAME_FLAGS = { inlined: 1, approximateLine: 2, compiled: 4 };
export const KIND_FLAGS = { wait: 1, idle: 2 };

export const { title, measures, firstMeasure, memory, facts, notes } = payload;
export const { files, functions, modules, tracks, listings } = payload;
export const { causes, cures, operations, regions, regionSets } = payload.kinds;
export const layers = payload.layers.map(([name, color]) => ({ name, color }));
export const OFF_CPU = layers.findIndex(({ name }) => name === "off CPU");
export const categories = payload.kinds.categories.map(([name, layer]) => ({ name, layer }));

const unpackOptional = (column) => unpack(column).map((number) => number - 1);

export const frames = readFrames(payload.frames);
/** Samples that differ only in their track, time and value have one kind. `stack` is in the tree with all frames. */
export const kinds = readKinds(payload.kinds);
/** For each metric and each track, its samples in order of time. */
export const series = payload.series.map(readSeries);
/** From the start of the first sample to the last sample, or to the last reading of memory, in microseconds. */
export const extent = findExtent();

export const hasText = (file) => file !== null && file >= 0 && files[file].text !== null;

export const hasLine = (frame) => frames.file[frame] >= 0 && frames.line[frame] > 0;

export const isShowable = (frame) => hasLine(frame) && hasText(frames.file[frame]);

export function placeOf(frame) {
  const { home } = functions[frames.function[frame]];
  return hasLine(frame) ? `${files[frames.file[frame]].label}:${frames.line[frame]}` : home;
}

/** Without its indentation. Empty if the page does not have it. */
export function textOfLine(frame) {
  if (!isShowable(frame)) return "";
  const file = files[frames.file[frame]];
  file.lines ??= file.text.split("\n");
  return file.lines[frames.line[frame] - 1]?.trim() ?? "";
}

/** The index of the first of some samples that is at or after a time. */
export function firstSampleFrom({ times }, us) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < us) low = middle + 1;
    else high = middle;
  }
  return low;
}

function findExtent() {
  let [start, end] = memory ? [memory.points[0][0], memory.points.at(-1)[0]] : [Infinity, 1];
  for (const { series: index, unit } of measures) {
    for (const { times, values, earliest } of series[index].filter((samples) => samples.times.length > 0)) {
      start = Math.min(start, earliest[0], times[0] - (unit === "ns" ? values[0] / 1e3 : 0));
      end = Math.max(end, times.at(-1));
    }
  }
  return { start: Math.max(0, Math.floor(Math.min(start, end - 1))), end };
}

/** Frames that differ only in their flags have one `place`, and those that share a line one `sameLine`. */
function readFrames(columns) {
  const [fn, line, flags, users] = [columns.function, columns.line, columns.flags, columns.users].map((it) =>
    unpack(it),
  );
  const file = unpackOptional(columns.file);
  const firstWithSame = (keyOf) => {
    const first = new Map();
    return fn.map((_, frame) => first.get(keyOf(frame)) ?? (first.set(keyOf(frame), frame), frame));
  };
  const sameLine = firstWithSame((frame) =>
    line[frame] > 0 ? line[frame] * (files.length + 1) + file[frame] : ~fn[frame],
  );
  const place = firstWithSame((frame) => sameLine[frame] * functions.length + fn[frame]);
  return { count: fn.length, function: fn, file, line, flags, users, place, sameLine };
}

function readKinds(columns) {
  const read = (names, decode) => Object.fromEntries(names.map((name) => [name, decode(columns[name])]));
  return {
    count: columns.stack.length,
    ...read(["stack", "category", "flags", "regionSet"], unpack),
    ...read(["cause", "cure", "operation", "instruction"], unpackOptional),
  };
}

/** `earliest` has, for each sample, the earliest start of any wait from that sample on. */
function readSeries(columns) {
  const [times, values, deviations] = [columns.stepsUs, columns.values, columns.deviations].map((column) =>
    unpack(column, Float64Array),
  );
  const all = { times, values, deviations, counts: unpack(columns.counts, Uint32Array), kinds: unpack(columns.kinds) };
  all.earliest = new Float64Array(times.length);
  let end = 0;
  return Array.from(unpack(columns.lengths), (length) => {
    const start = end;
    end += length;
    for (let index = start + 1; index < end; index++) times[index] += times[index - 1];
    for (let index = end - 1, earliest = Infinity; index >= start; index--) {
      const isWait = kinds.flags[all.kinds[index]] & KIND_FLAGS.wait;
      if (isWait) earliest = Math.min(earliest, times[index] - values[index] / 1e3);
      all.earliest[index] = earliest;
    }
    return Object.fromEntries(Object.entries(all).map(([name, column]) => [name, column.subarray(start, end)]));
  });
}
