// Changes in words, as the terminal's diff writes them.
import { element } from "../common/dom.js";
import { formatIn } from "../common/figures.js";
import { unit } from "./comparison.js";

export const amount = (value) => formatIn(unit, value);

export const growthOf = ([old, now]) => now - old;

export const isNoise = (change) => Math.abs(growthOf(change)) <= change[2];

export const toneOf = (change) => (isNoise(change) ? "noise" : growthOf(change) > 0 ? "grew" : "shrank");

export function formatGrowth(change) {
  const sign = ["−", "", "+"][Math.sign(growthOf(change)) + 1];
  return `${isNoise(change) ? "~ " : ""}${sign}${amount(Math.abs(growthOf(change)))}`;
}

export function formatRatio(change) {
  if (change[0] === 0) return "";
  const percent = (100 * Math.abs(growthOf(change))) / change[0];
  return `${growthOf(change) < 0 ? "−" : "+"}${percent.toFixed(percent < 9.95 ? 1 : 0)}%`;
}

export function describeChange(change) {
  const [old, now, noise] = change.map(amount);
  return `${old} → ${now}, ${isNoise(change) ? "within" : "beyond"} the noise of ±${noise}`;
}

export const changeTag = (change) =>
  element(`span.figure.change.${toneOf(change)}`, { title: describeChange(change) }, formatGrowth(change));
