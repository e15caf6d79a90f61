// Light and dark, and the small coloured things that every pane uses.
import { element, span } from "./dom.js";
import { functions, layers } from "./profile.js";
import { state, update } from "./state.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => update({ theme: state.theme }));

export const isDark = () => (state.theme ? state.theme === "dark" : prefersDark.matches);

export function switchTheme() {
  update({ theme: isDark() ? "light" : "dark" });
  document.documentElement.dataset.theme = state.theme;
}

const resolvedColors = new Map();

/** A colour of the style sheet in the current theme, for a canvas. */
export function themeColor(name) {
  const key = `${name} ${isDark()}`;
  if (!resolvedColors.has(key)) {
    const probe = document.body.appendChild(element("span", { hidden: true, style: `color: var(--${name})` }));
    resolvedColors.set(key, getComputedStyle(probe).color);
    probe.remove();
  }
  return resolvedColors.get(key);
}

export const swatch = (layer) => element("span.swatch", { style: `background: ${layers[layer].color}` });

export function functionName(id) {
  const { name, fullName, layer } = functions[id];
  return element(
    "span.name",
    { title: `${fullName ?? name} (${layers[layer].name})` },
    swatch(layer),
    span("clipped", name),
  );
}

/** A bar whose full length is `wholeNs`. `parts` are pairs of a layer and its time. */
export function meter(parts, wholeNs) {
  const piece = ([layer, ns]) =>
    element("span", { style: `width: ${(100 * ns) / wholeNs}%; background: ${layers[layer].color}` });
  return span("meter", ...[...parts].filter(([, ns]) => ns > 0).map(piece));
}
