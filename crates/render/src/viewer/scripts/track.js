// One lane's strip of the timeline: how busy it was or how much it allocated, in which layers, and its marks.
import { blankContext } from "./common/dom.js";
import { state } from "./common/store.js";
import { themeColor } from "./common/theme.js";
import { isInMeasure } from "./costs.js";
import { OFF_CPU, categories, firstSampleFrom, kinds, layers, regionSets, series, tracks } from "./profile.js";
import { shownSpan } from "./state.js";

const BIN_PIXELS = 3;
const MARK_HEIGHT = 3;

/** The height of the fullest bin of all tracks together, by which lanes of bytes are scaled alike. */
let mostBytes = { key: null, bytes: 0 };

export function drawTrack(canvas, lane, width, height) {
  const shown = shownSpan();
  const bins = Math.max(1, Math.floor(width / BIN_PIXELS));
  const binned = binByLayer(lane, shown, bins);
  const isTime = state.measure.unit === "ns";
  const full = isTime ? (lane.tracks.length > 1 ? fullest(binned) : 0) : bytesOfFullest(shown, bins);
  const context = blankContext(canvas, width, height);
  const snap = (length) => Math.round(length * devicePixelRatio) / devicePixelRatio;
  const colors = layers.map(({ color }, layer) => (layer === OFF_CPU ? themeColor("waiting") : color));
  binned.forEach((parts, bin) => {
    const [left, right] = [snap((bin * width) / bins), snap(((bin + 1) * width) / bins)];
    const scale = height / Math.max(1, full, sumOf(parts));
    let y = height;
    parts.forEach((part, layer) => {
      if (part === 0) return;
      // A moment of work in an idle thread still gets a pixel.
      const [bottom, top] = [snap(y), snap((y -= part * scale))];
      context.fillStyle = colors[layer];
      context.fillRect(left, Math.min(top, height - 1), right - left, Math.max(1, bottom - top));
    });
  });

  const toX = (us) => ((us - shown.start) / (shown.end - shown.start)) * width;
  context.fillStyle = themeColor("muted");
  for (const [, start, end] of marksOf(lane)) {
    if (end === null) context.fillRect(toX(start), 0, 1, height);
    else context.fillRect(toX(start), 0, Math.max(1, toX(end) - toX(start) - 1), MARK_HEIGHT);
  }
}

export function marksOf(lane) {
  if (lane.children) return [];
  const marks = lane.tracks.flatMap((track) => tracks[track].marks);
  return lane.regions ? marks.filter(([name, , end]) => end !== null && name === lane.name) : marks;
}

const sumOf = (parts) => parts.reduce((sum, part) => sum + part);

const fullest = (binned) => Math.max(...binned.map(sumOf));

function bytesOfFullest(shown, bins) {
  const key = [state.measure.name, shown.start, shown.end, bins].join();
  if (mostBytes.key !== key) mostBytes = { key, bytes: fullest(binByLayer({ tracks: tracks.keys() }, shown, bins)) };
  return mostBytes.bytes;
}

/** For each bin and layer, its bytes, or the share of the bin that it filled. A sample is for the time before it. */
function binByLayer(lane, shown, bins) {
  const binned = Array.from({ length: bins }, () => new Float64Array(layers.length));
  const binsPerUs = bins / (shown.end - shown.start);
  const isTime = state.measure.unit === "ns";
  const regionsOfLane = lane.regions && new Set(lane.regions);
  const isInLane = regionSets.map((set) => !regionsOfLane || set.some((region) => regionsOfLane.has(region)));
  for (const track of lane.tracks) {
    const samples = series[state.measure.series][track];
    const { times, values, kinds: kindOf } = samples;
    for (let index = firstSampleFrom(samples, shown.start); index < times.length; index++) {
      const kind = kindOf[index];
      if (!isInLane[kinds.regionSet[kind]] || !isInMeasure(kind)) continue;
      const { layer } = categories[kinds.category[kind]];
      const to = (times[index] - shown.start) * binsPerUs;
      if (isTime) {
        const from = Math.max(0, to - (values[index] / 1e3) * binsPerUs);
        for (let bin = Math.floor(from); bin < to && bin < bins; bin++) {
          binned[bin][layer] += Math.min(to, bin + 1) - Math.max(from, bin);
        }
      } else if (to <= bins) {
        binned[Math.min(bins - 1, Math.floor(to))][layer] += values[index];
      }
    }
  }
  return binned;
}
