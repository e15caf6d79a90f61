// The small coloured things that every pane uses.
import { formatAmount, formatMargin } from "./amounts.js";
import { element, span } from "./common/dom.js";
import { formatPercent } from "./common/figures.js";
import { costs } from "./costs.js";
import { OFF_CPU, categories, functions, layers } from "./profile.js";

export const share = (value) => formatPercent(value, costs.whole.value);

/** Waiting must not be the brightest thing on a dark page. */
const layerColor = (layer) => (layer === OFF_CPU ? "var(--waiting)" : layers[layer].color);

export const swatch = (layer) => element("span.swatch", { style: `background: ${layerColor(layer)}` });

export function functionName(id) {
  const { name, fullName, layer } = functions[id];
  const title = `${fullName ?? name} (${layers[layer].name})`;
  return element("span.name", { title }, swatch(layer), span("clipped", name));
}

/** The end of a path says the most, so its start gives way. */
export const placeTag = (place) =>
  element("span.path.clipped.quiet", { title: place }, element("bdi", { dir: "ltr" }, place));

/** A bar whose full length is `whole`. `parts` are pairs of a layer and its weight. */
export function meter(parts, whole) {
  const piece = ([layer, value]) =>
    element("span", { style: `width: ${(100 * value) / whole}%; background: ${layerColor(layer)}` });
  return span("meter", ...parts.filter(([, value]) => value > 0).map(piece));
}

/** The parts of a meter, for an amount of each category. */
export const byLayer = (split) => split.map((value, category) => [categories[category].layer, value]);

export function costCell(value, variance, parts) {
  const bar = meter(parts, costs.whole.value);
  if (value === 0) return span("cost", bar, span("figure.quiet", "0%"));
  return span(
    "cost",
    bar,
    span("figure", share(value)),
    span("figure.quiet.margin", formatMargin(value, variance, costs.whole)),
    span("figure.quiet.amount", formatAmount(value, variance)),
  );
}

export const reasonTag = ({ name, part, isCause }) =>
  span(isCause ? "tag.cause" : "tag", part < 0.995 ? `${name} ${Math.round(part * 100)}%` : name);
