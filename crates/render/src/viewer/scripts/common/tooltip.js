// The one tooltip, which follows the pointer and stays inside the window.
import { byId } from "./dom.js";

const TOOLTIP_OFFSET = 14;

// What it describes may have moved from under the pointer.
for (const type of ["keydown", "wheel", "scroll", "pointerdown", "popstate"]) {
  addEventListener(type, hideTooltip, { capture: true, passive: true });
}

export function showTooltip({ clientX, clientY }, ...content) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  const x = Math.max(0, Math.min(clientX + TOOLTIP_OFFSET, innerWidth - offsetWidth - TOOLTIP_OFFSET));
  const fitsBelow = clientY + TOOLTIP_OFFSET + offsetHeight < innerHeight;
  const y = fitsBelow ? clientY + TOOLTIP_OFFSET : clientY - TOOLTIP_OFFSET - offsetHeight;
  tooltip.style.translate = `${x}px ${y}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
