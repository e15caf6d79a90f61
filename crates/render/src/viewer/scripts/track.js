// One thread's strip of the timeline: how busy it was, in which layers, and its marks.
import { blankContext } from "./dom.js";
import { firstSampleFrom, layers, stacks } from "./profile.js";

const BIN_PIXELS = 3;
const MARK_HEIGHT = 3;

export function drawTrack(canvas, thread, shown, markColor) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const bins = Math.max(1, Math.floor(width / BIN_PIXELS));
  const busy = binByLayer(thread, shown, bins);
  const context = blankContext(canvas, width, height);
  const snap = (length) => Math.round(length * devicePixelRatio) / devicePixelRatio;
  for (let bin = 0; bin < bins; bin++) {
    const [left, right] = [snap((bin * width) / bins), snap(((bin + 1) * width) / bins)];
    const parts = busy.subarray(bin * layers.length, (bin + 1) * layers.length);
    const scale =
      height /
      Math.max(
        1,
        parts.reduce((sum, part) => sum + part),
      );
    let y = height;
    parts.forEach((part, layer) => {
      if (part === 0) return;
      // A moment of work in an idle thread still gets a pixel.
      const [bottom, top] = [snap(y), snap((y -= part * scale))];
      context.fillStyle = layers[layer].color;
      context.fillRect(left, Math.min(top, height - 1), right - left, Math.max(1, bottom - top));
    });
  }

  const toX = (us) => ((us - shown.start) / (shown.end - shown.start)) * width;
  context.fillStyle = markColor;
  for (const [, start, end] of thread.marks) {
    if (end === null) context.fillRect(toX(start), 0, 1, height);
    else context.fillRect(toX(start), 0, Math.max(1, toX(end) - toX(start) - 1), MARK_HEIGHT);
  }
}

/** For each bin and layer, the share of the bin that it filled. A sample stands for the time just before it. */
function binByLayer(thread, shown, bins) {
  const { times, weights } = thread;
  const busy = new Float64Array(bins * layers.length);
  const binsPerUs = bins / (shown.end - shown.start);
  for (let index = firstSampleFrom(thread, shown.start); index < times.length; index++) {
    const to = (times[index] - shown.start) * binsPerUs;
    const from = Math.max(0, to - (weights[index] / 1e3) * binsPerUs);
    const layer = stacks.layer[thread.stacks[index]];
    for (let bin = Math.floor(from); bin < to && bin < bins; bin++) {
      busy[bin * layers.length + layer] += Math.min(to, bin + 1) - Math.max(from, bin);
    }
  }
  return busy;
}
