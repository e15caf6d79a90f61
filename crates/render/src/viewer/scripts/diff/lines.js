// The user's lines, with the clearest changes first.
import { byId, element, span } from "../common/dom.js";
import { state, update, watch } from "../common/store.js";
import { VirtualList } from "../common/virtual-list.js";
import { changeTag, formatRatio } from "./changes.js";
import { files, lines } from "./comparison.js";
import { listingOf } from "./sources.js";

const ROW_HEIGHT = 24;

export const listedLines = lines.filter(({ own: [old, now] }) => old + now > 0);

export function setUpLines() {
  const list = new VirtualList(byId("line-list"), ROW_HEIGHT);
  if (listedLines.length > 0) list.show(listedLines.length, makeLineRow);
  else list.show(1, () => element("p.nothing", {}, "No line of your own has samples."));
  watch(["place"], () => list.forEach((row, index) => (row.ariaPressed = isChosenLine(listedLines[index]))));
}

const isChosenLine = (line) => JSON.stringify(line?.place) === JSON.stringify(state.place);

function makeLineRow(index) {
  const { name, place, own } = listedLines[index];
  const side = place.lines[1] > 0 ? 1 : 0;
  const text = listingOf(place.file, side).lines[place.lines[side] - 1]?.trim() || name;
  const where = `${files[place.file].sides[side].label}:${place.lines[side]}`;
  return element(
    "button.line-row",
    { onclick: () => update({ place }), ariaPressed: isChosenLine(listedLines[index]), title: text },
    changeTag(own),
    span("figure.quiet", formatRatio(own)),
    element("span.path.clipped.quiet", {}, element("bdi", { dir: "ltr" }, where)),
    element("code.clipped", {}, text),
  );
}
