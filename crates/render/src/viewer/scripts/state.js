// The parts of the viewer's state, their form in the address, and what is worked out from them before anything is drawn.
import { FLAG, indexBelow, keepInAddress, oneOf } from "./common/address.js";
import { state, watch } from "./common/store.js";
import { clearCosts, weigh } from "./costs.js";
import { PATH_CODEC } from "./paths.js";
import { extent, firstMeasure, measures, regions, tracks } from "./profile.js";
import { search } from "./search.js";
import { useTree } from "./tree.js";

Object.assign(state, {
  measure: measures[firstMeasure],
  /** The part of the recording that is selected, and the part that the timeline is zoomed to, in microseconds. */
  range: null,
  shown: null,
  /** An empty set means all. */
  tracks: new Set(),
  regions: new Set(),
  showsIdle: false,
  isFolded: true,
  query: "",
  /** Two paths: the one that the inspector shows, and the one that fills the flame graph. */
  chosen: null,
  zoom: null,
  isInverted: false,
  isByLine: false,
  list: "lines",
  showsInstructions: false,
  theme: null,
  isDragging: false,
});

/** Views watch "costs" for all of these. */
const WEIGHED_PARTS = ["measure", "showsIdle", "regions", "tracks", "range", "isFolded"];

export function setUpState() {
  const reweigh = (changes) => {
    useTree(state.isFolded);
    if (["measure", "showsIdle", "regions"].some((part) => changes.has(part))) clearCosts();
    weigh();
    changes.add("costs");
  };
  reweigh(new Set(WEIGHED_PARTS));
  watch(WEIGHED_PARTS, reweigh);
  watch(["query"], () => search(state.query));
}

export const shownSpan = () => state.shown ?? extent;

const SPAN_CODEC = {
  encode: (span) => (span ? `${span.start}-${span.end}` : ""),
  decode(text) {
    const [start, end] = /^(\d+)-(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
    const span = { start: Math.max(start, extent.start), end: Math.min(end, extent.end) };
    return span.start < span.end ? span : undefined;
  },
};

const setCodec = (count) => ({
  encode: (set) => [...set].join("."),
  decode(text) {
    const members = text.split(".").map(indexBelow(count).decode);
    return members.includes(undefined) ? undefined : new Set(members);
  },
});

export function setUpAddress() {
  const names = measures.map(({ name }) => name);
  const codecs = {
    measure: oneOf(names, measures),
    range: SPAN_CODEC,
    shown: SPAN_CODEC,
    tracks: setCodec(tracks.length),
    regions: setCodec(regions.length),
    showsIdle: FLAG,
    isFolded: FLAG,
    query: { encode: String, decode: String },
    chosen: PATH_CODEC,
    zoom: PATH_CODEC,
    isInverted: FLAG,
    isByLine: FLAG,
    list: oneOf(["lines", "functions"]),
    showsInstructions: FLAG,
  };
  keepInAddress(codecs, "query");
}
