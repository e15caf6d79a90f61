// Starting the page of a comparison: its state, and its verdict.
import { FLAG, indexBelow, keepInAddress, oneOf } from "../common/address.js";
import { byId, element, withCode } from "../common/dom.js";
import { capitalized } from "../common/figures.js";
import { setUpSplitter } from "../common/splitter.js";
import { drawEverything, state } from "../common/store.js";
import { setUpTheme } from "../common/theme.js";
import { amount, formatRatio, growthOf, isNoise, toneOf } from "./changes.js";
import { files, measure, notes, titles, trees, unit, whole } from "./comparison.js";
import { WIDTHS, setUpFlame } from "./flame.js";
import { listedLines, setUpLines } from "./lines.js";
import { setUpSources } from "./sources.js";

Object.assign(state, {
  isFolded: true,
  /** Which recording gives the boxes their widths. */
  widths: "both",
  /** The index of the call that fills the flame graph. */
  zoom: 0,
  /** A pair of files, and a line in each. */
  place: listedLines[0]?.place ?? null,
  theme: null,
});

const PLACE_CODEC = {
  encode: (place) => (place ? [place.file, ...place.lines].join(".") : ""),
  decode(text) {
    const [file, ...lines] = /^(\d+)\.(\d+)\.(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
    return file < files.length ? { file, lines } : undefined;
  },
};

function drawVerdict() {
  const [up, down] = unit === "ns" ? ["Slower", "Faster"] : ["Larger", "Smaller"];
  const clear = `${growthOf(whole) > 0 ? up : down} by ${amount(Math.abs(growthOf(whole)))}`;
  const ratio = formatRatio(whole) && ` (${formatRatio(whole)})`;
  byId("verdict").append((isNoise(whole) ? "No clear change in all" : clear) + ratio);
  byId("verdict").classList.add("change", toneOf(whole));
  const figures = [
    [`Old: ${titles[0]}`, amount(whole[0])],
    [`New: ${titles[1]}`, amount(whole[1])],
    [capitalized(`noise in ${measure}`), `±${amount(whole[2])}`],
  ];
  const entry = ([name, value]) => element("div", {}, element("dt.caption", {}, name), element("dd", {}, value));
  byId("headline").append(...figures.map(entry));
  byId("note-list").append(...notes.map((note) => element("li", {}, ...withCode(note))));
}

document.querySelectorAll(".splitter").forEach(setUpSplitter);
setUpTheme();
drawVerdict();
setUpLines();
setUpFlame();
setUpSources();
keepInAddress({
  isFolded: FLAG,
  widths: oneOf(Object.keys(WIDTHS)),
  zoom: indexBelow(Math.max(...trees.map((calls) => calls.length))),
  place: PLACE_CODEC,
});
drawEverything();
