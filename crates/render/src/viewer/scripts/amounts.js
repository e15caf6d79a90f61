// Amounts and shares of the measure on show, with their margins of error.
import { formatByteMargin, formatIn } from "./common/figures.js";
import { state } from "./common/store.js";

const CONFIDENCE = 1.96;

/** Given its variance, an amount of the heap gets its margin of error too. */
export function formatAmount(value, variance) {
  const amount = formatIn(state.measure.unit, value);
  if (!state.measure.isHeap || variance === undefined || value === 0) return amount;
  return `${amount} ${formatByteMargin(CONFIDENCE * Math.sqrt(Math.max(0, variance)), value)}`;
}

/** The 95% margin of error of a share, in percentage points, as `Weight::margin_in` computes it. */
export function formatMargin(value, variance, whole) {
  if (whole.samples === 0 || whole.value === 0) return "";
  const typical = state.measure.isHeap ? whole.variance / whole.value : whole.value / whole.samples;
  const total = whole.value + 4 * typical;
  const share = (value + 2 * typical) / total;
  const inside = variance + 2 * typical ** 2;
  const outside = Math.max(0, whole.variance - variance) + 2 * typical ** 2;
  const points = (100 * CONFIDENCE * Math.sqrt((1 - share) ** 2 * inside + share ** 2 * outside)) / total;
  return `±${points < 9.95 ? Math.max(points, 0.1).toFixed(1) : points.toFixed(0)}`;
}
