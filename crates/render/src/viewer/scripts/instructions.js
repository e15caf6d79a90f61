// The instructions of a compiled function, each with its time, between the source lines that they are for.
import { element, span } from "./common/dom.js";
import { costs } from "./costs.js";
import { FRAME_FLAGS, frames, functions, kinds, listings } from "./profile.js";
import { share } from "./tags.js";
import { wholeTree } from "./tree.js";

/** Enough to find the target of a jump. */
const ADDRESS_DIGITS = 7;

/** Instructions are counted through all listings. */
const listingOf = listings.flatMap((listing) => listing.rows.map(() => listing));
const kindsWithInstruction = [...kinds.instruction.keys()].filter((kind) => kinds.instruction[kind] >= 0);

/**
 * For each key that a running frame has, the instruction with the most of that frame's time. A frame is running if the
 * machine code is its own, or was inlined into it or from it. `keyOf` gives undefined for frames of no interest.
 */
export function hottestInstructions(keyOf) {
  const times = new Map();
  for (const kind of kindsWithInstruction.filter((it) => costs.kinds[it] > 0)) {
    const instruction = kinds.instruction[kind];
    for (let stack = kinds.stack[kind]; stack >= 0; stack = wholeTree.parent[stack]) {
      if (functions[wholeTree.function[stack]].isState) continue;
      const key = keyOf(wholeTree.frame[stack]);
      if (key !== undefined) {
        const ofKey = times.get(key) ?? times.set(key, new Map()).get(key);
        ofKey.set(instruction, (ofKey.get(instruction) ?? 0) + costs.kinds[kind]);
      }
      if (!(frames.flags[wholeTree.frame[stack]] & FRAME_FLAGS.inlined)) break;
    }
  }
  return new Map([...times].map(([key, ofKey]) => [key, [...ofKey].sort(([, a], [, b]) => b - a)[0][0]]));
}

/** The listing that has an instruction, for a virtual list. The instructions of `place` stand out. */
export function instructionRows(instruction, place) {
  const listing = listingOf[instruction];
  const first = listingOf.indexOf(listing);
  const times = listing.rows.map(() => 0);
  for (const kind of kindsWithInstruction) {
    if (listingOf[kinds.instruction[kind]] === listing) times[kinds.instruction[kind] - first] += costs.kinds[kind];
  }
  const hottest = times.reduce((most, time) => Math.max(most, time), 1);
  const makers = [];
  let [center, isOfPlace] = [0, false];
  listing.rows.forEach(({ address, text, followsGap, heading }, index) => {
    if (followsGap) makers.push(() => element("div.line.gap", {}, "⋮"));
    if (heading) isOfPlace = place !== null && heading.file === place.file && heading.line === place.line;
    const kind = isOfPlace ? "div.line.instruction.of-line" : "div.line.instruction";
    if (heading?.place) makers.push(() => element(`${kind}.heading`, {}, span("quiet", heading.place), heading.text));
    if (first + index === instruction) center = makers.length;
    makers.push(() => {
      const gutter = span(
        "gutter",
        span("figure", times[index] > 0 ? share(times[index]) : ""),
        span("quiet", address.slice(-ADDRESS_DIGITS)),
      );
      const style = `--warmth: ${(times[index] / hottest) ** 0.7}`;
      return element(kind, { style }, gutter, element("code", {}, text));
    });
  });
  return { name: listing.name, makers, center };
}
