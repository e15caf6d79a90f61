// The gaps between panes, which can be dragged. Each sets the size of the pane that it controls.
import { byId, clamp, followDrag, onKeys } from "./dom.js";

const SPLITTER_STEP = 30;
const LEAST_PANE_PIXELS = 60;

export function setUpSplitter(splitter) {
  const pane = byId(splitter.getAttribute("aria-controls"));
  const isSideways = splitter.ariaOrientation === "vertical";
  const [length, coordinate] = isSideways ? ["offsetWidth", "clientX"] : ["offsetHeight", "clientY"];
  const sign = splitter.previousElementSibling === pane ? 1 : -1;
  const resize = (pixels) => {
    const room = splitter.parentElement[length];
    const percent = (100 * clamp(pixels, LEAST_PANE_PIXELS, 0.7 * room)) / room;
    Object.assign(pane.style, { flex: `0 1 ${percent}%`, maxHeight: "none" });
    splitter.ariaValueNow = Math.round(percent);
  };
  splitter.addEventListener("pointerdown", (down) => {
    const size = pane[length];
    down.preventDefault();
    followDrag(down, (event) => resize(size + sign * (event[coordinate] - down[coordinate])));
  });
  onKeys(splitter, {
    [isSideways ? "ArrowLeft" : "ArrowUp"]: () => resize(pane[length] - sign * SPLITTER_STEP),
    [isSideways ? "ArrowRight" : "ArrowDown"]: () => resize(pane[length] + sign * SPLITTER_STEP),
  });
}
