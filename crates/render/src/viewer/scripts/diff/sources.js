// The old source beside the new, with the total of each line and its change.
import { byId, element, span } from "../common/dom.js";
import { state, watch } from "../common/store.js";
import { Listing } from "../common/syntax.js";
import { VirtualList } from "../common/virtual-list.js";
import { align } from "./alignment.js";
import { amount, changeTag } from "./changes.js";
import { files, lines } from "./comparison.js";

const LINE_HEIGHT = 20;
const SIDE_NAMES = ["Old", "New"];

export function setUpSources() {
  const list = new VirtualList(byId("source"), LINE_HEIGHT);
  watch(["place"], () => state.place && drawSources(list, state.place));
}

/** It has no lines if that side has no text. */
export function listingOf(file, side) {
  const source = files[file].sides[side];
  if (!source || source.text === null) return { lines: [] };
  return (source.listing ??= new Listing(source));
}

/** A line's change stands beside its new text, and beside the old only if it has none. */
function changeOfRow(old, now) {
  const gone = old?.place.lines[1] === 0 ? old.total : undefined;
  // A line that is gone beside one that is new reads as an edit, so it must have the difference of the two.
  if (gone && now?.place.lines[0] === 0) return [gone[0], now.total[1], Math.hypot(gone[2], now.total[2])];
  return now?.total ?? gone;
}

function drawSources(list, place) {
  const { sides } = files[place.file];
  const listings = [0, 1].map((side) => listingOf(place.file, side));
  const rows = (files[place.file].rows ??= align(listings[0].lines, listings[1].lines));
  const inFile = lines.filter((line) => line.place.file === place.file);
  const weighed = [0, 1].map((side) => new Map(inFile.map((line) => [line.place.lines[side], line])));
  const chosenSide = place.lines[1] > 0 && listings[1].lines.length > 0 ? 1 : 0;
  const chosen = rows.findIndex((numbers) => numbers[chosenSide] === place.lines[chosenSide]);

  const makeRow = (index) => {
    const numbers = rows[index];
    const texts = numbers.map((number, side) => listings[side].lines[number - 1]);
    const [old, now] = numbers.map((number, side) => (number > 0 ? weighed[side].get(number) : undefined));
    const change = changeOfRow(old, now);
    const half = (side, line, ...tags) =>
      element(
        `div.half.${numbers[side] === 0 ? "absent" : texts[0] === texts[1] ? "same" : "edited"}`,
        {},
        span("figure", line?.total[side] ? amount(line.total[side]) : ""),
        ...tags,
        span("figure.quiet.line-number", numbers[side] || ""),
        element(
          "code",
          { title: texts[side] ?? "" },
          ...(numbers[side] ? listings[side].nodes(numbers[side] - 1) : []),
        ),
      );
    const halves = [half(0, old), half(1, now, change ? changeTag(change) : span("figure.change"))];
    return element("div.line", { ariaCurrent: index === chosen ? "location" : null }, ...halves);
  };
  list.show(rows.length, makeRow, chosen);
  ["old-name", "new-name"].forEach((id, side) => {
    const { label = "", reason } = sides[side] ?? { reason: "this recording has no such file" };
    const remark = reason ? `has no source: ${reason}` : "each line with all that it calls";
    byId(id).replaceChildren(element("b", {}, `${SIDE_NAMES[side]} ${label} `), span("quiet", remark));
  });
}
