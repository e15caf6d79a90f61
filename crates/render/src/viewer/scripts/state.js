// What the user has chosen. Views name the parts that they show, and are drawn at most once a frame.
import { weigh } from "./costs.js";
import { extent, functions } from "./profile.js";

export const state = {
  /** The part of the recording that the timeline shows, and the part that is selected, in microseconds. */
  shown: extent,
  range: null,
  threads: new Set(),
  /** For each function, whether the search finds it; null without a search. */
  matches: null,
  /** A function, and the stacks through which it was picked, if it was picked in the flame graph. */
  chosen: null,
  inverted: false,
  byLine: false,
  /** The keys of the boxes from the root to the one that fills the flame graph. */
  zoom: [],
  theme: null,
};

const views = [];
let changed = new Set();

/** "costs" stands for the range and the threads. */
export function watch(parts, draw) {
  views.push({ parts, draw });
}

export function update(changes) {
  if (changed.size === 0) requestAnimationFrame(drawChanges);
  Object.assign(state, changes);
  Object.keys(changes).forEach((part) => changed.add(part));
}

export function choose(id, members = null) {
  update({ chosen: { id, members } });
}

/** Words must all be found in the name or the place. Between slashes is a regular expression. */
export function search(query) {
  let tests = query
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => (text) => text.toLowerCase().includes(word));
  try {
    const pattern = /^\/.+\/$/.test(query) && new RegExp(query.slice(1, -1), "i");
    if (pattern) tests = [(text) => pattern.test(text)];
  } catch {
    // Not a pattern yet: look for it as it stands.
  }
  const found = ({ name, home }) => tests.every((test) => test(name) || test(home));
  update({ matches: tests.length > 0 ? functions.map(found) : null });
}

function drawChanges() {
  const parts = changed;
  changed = new Set();
  if (parts.has("range") || parts.has("threads")) {
    weigh(state.range, state.threads);
    parts.add("costs");
  }
  views.filter((view) => view.parts.some((part) => parts.has(part))).forEach((view) => view.draw(parts));
}

export function drawEverything() {
  views.forEach((view) => view.draw(new Set(view.parts)));
}
