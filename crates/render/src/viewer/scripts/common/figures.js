// Numbers as the terminal reports write them.

const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB"];
const withCommas = new Intl.NumberFormat("en-US");

export const formatCount = (number) => withCommas.format(number);

export function formatDuration(ns) {
  if (ns === 0) return "0 s";
  if (ns < 999_500) return `${(ns / 1e3).toFixed(0)} µs`;
  const [value, unit] = ns < 999_500_000 ? [ns / 1e6, "ms"] : [ns / 1e9, "s"];
  return `${significant(value)} ${unit}`;
}

export function formatBytes(bytes) {
  const power = bytePower(bytes);
  return `${power === 0 ? Math.round(bytes) : significant(bytes / 1000 ** power)} ${BYTE_UNITS[power]}`;
}

export const formatIn = (unit, value) => (unit === "ns" ? formatDuration(value) : formatBytes(value));

/** A margin of error in the unit that `formatBytes` gives its figure. */
export function formatByteMargin(bytes, ofBytes) {
  const margin = bytes / 1000 ** bytePower(ofBytes);
  return `±${bytes < 1 ? 0 : Math.max(margin, 0.01).toFixed(margin < 0.995 ? 2 : margin < 9.95 ? 1 : 0)}`;
}

export const counted = (number, noun) => `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;

export const capitalized = (text) => text[0].toUpperCase() + text.slice(1);

function bytePower(bytes) {
  return BYTE_UNITS.findIndex((_, power) => bytes / 1000 ** power < 999.5 || power === BYTE_UNITS.length - 1);
}

function significant(value) {
  return value >= 99.95 ? formatCount(Math.round(value)) : value.toFixed(value < 9.995 ? 2 : 1);
}

/** A time since the start, with enough digits to tell apart two that are `stepUs` apart. */
export function formatInstant(us, stepUs) {
  return `${(us / 1e6).toFixed(Math.min(6, Math.max(0, Math.ceil(5.999 - Math.log10(stepUs)))))} s`;
}

/** Only the whole reads as 100%, and only none of it as 0%. */
export function formatPercent(value, total) {
  if (value <= 0) return "0%";
  if (value >= total) return "100%";
  return value / total < 0.0005 ? "<0.1%" : `${Math.min((100 * value) / total, 99.9).toFixed(1)}%`;
}
