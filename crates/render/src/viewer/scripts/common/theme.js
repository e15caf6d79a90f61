// Light and dark.
import { byId, element } from "./dom.js";
import { redraw, state, update } from "./store.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const resolvedColors = new Map();

export const isDark = () => (state.theme ? state.theme === "dark" : prefersDark.matches);

export function setUpTheme() {
  prefersDark.addEventListener("change", () => redraw("theme"));
  byId("switch-theme").onclick = switchTheme;
}

export function switchTheme() {
  update({ theme: isDark() ? "light" : "dark" });
  document.documentElement.dataset.theme = state.theme;
}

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
