// Numbers as the terminal reports write them.

const CONFIDENCE = 1.96;
const grouped = new Intl.NumberFormat("en-US");

export const formatCount = (number) => grouped.format(number);

export function formatDuration(ns) {
  if (ns === 0) return "0 s";
  if (ns < 999_500) return `${(ns / 1e3).toFixed(0)} µs`;
  const [value, unit] = ns < 999_500_000 ? [ns / 1e6, "ms"] : [ns / 1e9, "s"];
  if (value >= 99.95) return `${formatCount(Math.round(value))} ${unit}`;
  return `${value.toFixed(value < 9.995 ? 2 : 1)} ${unit}`;
}

/** A time since the start, with enough digits to tell apart two that are `stepUs` apart. */
export function formatInstant(us, stepUs) {
  return `${(us / 1e6).toFixed(Math.min(6, Math.max(0, Math.ceil(5.999 - Math.log10(stepUs)))))} s`;
}

/** Only all of the time reads as 100%, and only none of it as 0%. */
export function formatPercent(ns, wholeNs) {
  if (ns <= 0) return "0%";
  if (ns >= wholeNs) return "100%";
  return ns / wholeNs < 0.0005 ? "<0.1%" : `${Math.min((100 * ns) / wholeNs, 99.9).toFixed(1)}%`;
}

/** The 95% margin of error of a share, in percentage points, as `Weight::margin_in` computes it. */
export function formatMargin(ns, variance, whole) {
  if (whole.samples === 0 || whole.ns === 0) return "";
  const typical = whole.ns / whole.samples;
  const wholeNs = whole.ns + 4 * typical;
  const share = (ns + 2 * typical) / wholeNs;
  const inside = variance + 2 * typical ** 2;
  const outside = Math.max(0, whole.variance - variance) + 2 * typical ** 2;
  const points = (100 * CONFIDENCE * Math.sqrt((1 - share) ** 2 * inside + share ** 2 * outside)) / wholeNs;
  return `±${points < 9.95 ? Math.max(points, 0.1).toFixed(1) : points.toFixed(0)}`;
}
