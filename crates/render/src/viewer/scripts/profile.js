// The profile that `data.rs` wrote into the page, in typed arrays.
//
// Stacks are in preorder: the descendants of stack `s` are the stacks from `s + 1` up to `stacks.end[s]`. Every walk
// is therefore a loop, however deep the stacks are.
import { byId } from "./dom.js";

export const FRAME_FLAGS = { inlined: 1, approximateLine: 2, compiled: 4 };

export const { title, clock, facts, notes, hasWarning, layers, files, functions, frames, stacks, threads } =
  readProfile();

/** From the start of the first sample to the last sample. */
export const extent = {
  start: threads.reduce((us, { times, weights }) => Math.min(us, Math.max(0, times[0] - weights[0] / 1e3)), Infinity),
  end: threads.reduce((us, { times }) => Math.max(us, times.at(-1)), 1),
};
extent.start = Math.min(extent.start, extent.end - 1);

export const hasText = (file) => file !== null && file >= 0 && files[file].text !== null;

export function placeOf(frame) {
  const [file, line] = [frames.file[frame], frames.line[frame]];
  return file >= 0 && line > 0 ? `${files[file].label}:${line}` : functions[frames.function[frame]].home;
}

/** The index of a thread's first sample at or after a time. */
export function firstSampleFrom({ times }, us) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < us) low = middle + 1;
    else high = middle;
  }
  return low;
}

function readProfile() {
  const holder = byId("profile");
  const data = JSON.parse(holder.textContent);
  holder.remove();
  return {
    ...data,
    layers: data.layers.map(([name, color]) => ({ name, color })),
    stacks: readStacks(data),
    threads: data.threads.map(readThread),
  };
}

/** Each byte holds seven bits, the lowest first. Its top bit says that more follow. */
function unpack({ length, base64 }) {
  const bytes = atob(base64);
  const numbers = new Float64Array(length);
  for (let at = 0, index = 0; index < length; index++) {
    let byte = bytes.charCodeAt(at++);
    let number = byte & 0x7f;
    for (let scale = 0x80; byte & 0x80; scale *= 0x80) {
      byte = bytes.charCodeAt(at++);
      number += (byte & 0x7f) * scale;
    }
    numbers[index] = number;
  }
  return numbers;
}

function readStacks(data) {
  const [frame, size] = [data.stacks.frame, data.stacks.size].map((column) => new Int32Array(unpack(column)));
  const count = frame.length;
  const [parent, end, fn, file] = [0, 1, 2, 3].map(() => new Int32Array(count));
  const layer = new Uint8Array(count);
  for (let stack = 0; stack < count; stack++) {
    let above = stack - 1;
    while (above >= 0 && end[above] <= stack) above = parent[above];
    parent[stack] = above;
    end[stack] = stack + size[stack];
    fn[stack] = data.frames.function[frame[stack]];
    file[stack] = data.frames.file[frame[stack]];
    layer[stack] = data.functions[fn[stack]].layer;
  }
  return { count, frame, parent, end, function: fn, file, layer };
}

function readThread({ name, tid, process, marks, stepsUs, weightsNs, counts, stacks: stackIds }) {
  const times = unpack(stepsUs);
  for (let index = 1; index < times.length; index++) times[index] += times[index - 1];
  const weights = unpack(weightsNs);
  return {
    name,
    tid,
    process,
    marks,
    times,
    weights,
    counts: new Uint32Array(unpack(counts)),
    stacks: new Int32Array(unpack(stackIds)),
  };
}
