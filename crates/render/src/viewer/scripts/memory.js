// The timeline's strip of memory: resident memory as an area and the sampled heap as a line, each with its peak marked.
import { blankContext, byId, element } from "./common/dom.js";
import { formatBytes } from "./common/figures.js";
import { state, watch } from "./common/store.js";
import { themeColor } from "./common/theme.js";
import { measures, memory, series, tracks } from "./profile.js";
import { shownSpan } from "./state.js";

const [RESIDENT, HEAP] = [1, 2];
const PEAK_RADIUS = 3;

const hasHeap = memory?.points.some((point) => point[HEAP] > 0);

/** The kernel also knows of a peak between two readings, and the highest point of a noisy curve is too high. */
const wholePeaks = { [RESIDENT]: memory?.peakResident, [HEAP]: totalOf(measures.find(({ name }) => name === "peak")) };

export function setUpMemory() {
  byId("memory").hidden = !memory;
  if (!memory) return;
  byId("heap").hidden = !hasHeap;
  watch(["range", "shown", "theme"], drawMemory);
}

export function drawMemory() {
  if (!memory) return;
  const [canvas, span] = [byId("memory-canvas"), shownSpan()];
  const { clientWidth: width, clientHeight: height } = canvas;
  const context = blankContext(canvas, width, height);
  const most = Math.max(1, ...[RESIDENT, HEAP].map((column) => peakIn(span, column).bytes));
  const toX = (us) => ((us - span.start) / (span.end - span.start)) * width;
  const toY = (bytes) => height - (bytes / most) * (height - PEAK_RADIUS - 1);
  const right = Math.max(width, toX(memory.points.at(-1)[0]));
  const steps = (column) => {
    const path = new Path2D();
    let y = height;
    for (const point of memory.points) {
      path.lineTo(toX(point[0]), y);
      path.lineTo(toX(point[0]), (y = toY(point[column])));
    }
    path.lineTo(right, y);
    return path;
  };
  const markPeak = (column, color, labelId) => {
    const { us, bytes } = peakIn(state.range, column);
    Object.assign(context, { fillStyle: themeColor(color), globalAlpha: 1 });
    context.beginPath();
    context.arc(toX(us), toY(bytes), PEAK_RADIUS, 0, 2 * Math.PI);
    context.fill();
    const ofRange = `${column === HEAP ? "≈" : ""}${formatBytes(bytes)}`;
    byId(labelId).textContent = `peak ${state.range ? ofRange : formatBytes(wholePeaks[column] ?? bytes)}`;
  };

  const resident = steps(RESIDENT);
  resident.lineTo(right, height);
  Object.assign(context, { fillStyle: themeColor("accent"), globalAlpha: 0.35 });
  context.fill(resident);
  markPeak(RESIDENT, "accent", "memory-peak");
  if (!hasHeap) return;
  Object.assign(context, { strokeStyle: themeColor("heat"), lineWidth: 1.5 });
  context.stroke(steps(HEAP));
  markPeak(HEAP, "heat", "heap-peak");
}

/** The lines of a tooltip. */
export function describeMemory(us) {
  const [, resident, heap] = memory.points.findLast(([time]) => time <= us) ?? [0, 0, 0];
  const lines = [`Resident: ${formatBytes(resident)}`];
  if (tracks.some(({ process }) => process !== tracks[0].process)) lines.push("Shared pages count in each process");
  if (hasHeap) lines.push(`Heap: about ${formatBytes(heap)}`, "Drag to see what was allocated in a range");
  return lines.map((line) => element("p", {}, line));
}

function totalOf(measure) {
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  return measure && sum(series[measure.series].map(({ values }) => sum(values)));
}

/** Each point holds until the next. */
function peakIn(span, column) {
  const { start, end } = span ?? { start: 0, end: Infinity };
  let peak = { us: start, bytes: 0 };
  memory.points.forEach((point, index) => {
    const isInSpan = point[0] <= end && (memory.points[index + 1]?.[0] ?? Infinity) > start;
    if (isInSpan && point[column] > peak.bytes) peak = { us: Math.max(point[0], start), bytes: point[column] };
  });
  return span || column === RESIDENT ? peak : { ...peak, us: memory.heapPeakAt ?? peak.us };
}
