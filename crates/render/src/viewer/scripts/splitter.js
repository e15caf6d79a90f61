// The gaps between panes, which can be dragged. Each sets `--size`, the share of the pane after it.
import { clamp, followDrag, onKeys } from "./dom.js";

const SPLITTER_STEP = 4;

export function setUpSplitter(splitter) {
  const parent = splitter.parentElement;
  const sideways = splitter.ariaOrientation === "vertical";
  let percent = parseFloat(getComputedStyle(parent).getPropertyValue("--size"));
  const resize = (wanted) => {
    percent = clamp(wanted, 10, 70);
    parent.style.setProperty("--size", `${percent}%`);
    splitter.ariaValueNow = Math.round(percent);
  };
  const follow = ({ clientX, clientY }) => {
    const { right, bottom, width, height } = parent.getBoundingClientRect();
    resize(100 * (sideways ? (right - clientX) / width : (bottom - clientY) / height));
  };
  splitter.addEventListener("pointerdown", (down) => {
    down.preventDefault();
    followDrag(down, follow);
  });
  onKeys(splitter, {
    [sideways ? "ArrowLeft" : "ArrowUp"]: () => resize(percent + SPLITTER_STEP),
    [sideways ? "ArrowRight" : "ArrowDown"]: () => resize(percent - SPLITTER_STEP),
  });
  resize(percent);
}
