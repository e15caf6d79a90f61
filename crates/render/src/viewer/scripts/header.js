// The top of the page: the headline figures, the search field and the notes.
import { formatAmount } from "./amounts.js";
import { byId, element, onKeys, withCode } from "./common/dom.js";
import { capitalized, formatCount, formatDuration } from "./common/figures.js";
import { state, update, watch } from "./common/store.js";
import { costs } from "./costs.js";
import { choose, setFolded } from "./navigation.js";
import { functionStep, lineStep, pathOf } from "./paths.js";
import { extent, facts, notes, title, tracks } from "./profile.js";
import { found, matchedValue } from "./search.js";
import { totalsBy } from "./splits.js";
import { share } from "./tags.js";
import { stacks } from "./tree.js";

export function setUpHeader() {
  Object.assign(byId("title"), { textContent: title, title });
  const icon = `data:image/svg+xml,${encodeURIComponent(byId("logo").outerHTML)}`;
  document.head.append(element("link", { rel: "icon", href: icon }));
  byId("show-keys").onclick = () => byId("keys").showModal();
  setUpNotes();
  setUpSearchField();
  watch(["costs"], drawHeadline);
}

/** Returns whether there was a search. */
export function clearSearch() {
  const hadQuery = state.query !== "";
  update({ query: "" });
  return hadQuery;
}

export function startSearch() {
  byId("search").focus();
  byId("search").select();
}

function setUpSearchField() {
  const field = byId("search");
  field.oninput = () => update({ query: field.value });
  onKeys(field, {
    Enter: ({ shiftKey }) => requestAnimationFrame(() => chooseMatch(shiftKey ? -1 : 1)),
    ArrowDown: () => byId("table").focus(),
    Escape: () => (clearSearch() ? undefined : field.blur()),
  });
  watch(["query"], () => field.value === state.query || (field.value = state.query));
  watch(["costs", "query"], () => {
    byId("matched").value = found.functions ? `${share(matchedValue())} match` : found.isLane ? "in lanes" : "";
  });
}

/** Goes through the matches from the heaviest on. If the only ones are inside libraries, it unfolds those. */
function chooseMatch(direction) {
  if (!found.frames) return;
  const matching = [...stacks.frame.keys()].filter(
    (it) => found.frames[stacks.frame[it]] && costs.stacks.total[it] > 0,
  );
  const steps = totalsBy(matching, found.isByLine ? lineStep : functionStep).map(({ key }) => key);
  if (steps.length > 0) {
    const now = state.chosen?.steps.length === 1 ? steps.indexOf(state.chosen.steps[0]) : -1;
    choose(pathOf([steps.at(now < 0 ? 0 : (now + direction) % steps.length)]));
  } else if (state.isFolded && matchedValue() > 0) {
    setFolded(false);
    requestAnimationFrame(() => chooseMatch(direction));
  }
}

function drawHeadline() {
  const { start, end } = state.range ?? extent;
  const figures = [
    [capitalized(state.measure.caption), formatAmount(costs.whole.value, costs.whole.variance)],
    ["Elapsed", formatDuration(tracks.length > 0 ? (end - start) * 1e3 : 0)],
    ["Samples", formatCount(costs.whole.samples)],
    [state.measure.name === "async" ? "Tasks" : "Threads", formatCount(costs.tracks.filter((it) => it > 0).length)],
  ];
  const entry = ([name, value]) => element("div", {}, element("dt.caption", {}, name), element("dd", {}, value));
  byId("headline").replaceChildren(...figures.map(entry));
}

function setUpNotes() {
  byId("facts").append(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  byId("show-notes").onclick = byId("first-note").onclick = () => byId("notes").showModal();
  watch(["measure"], () => {
    const { warnings } = state.measure;
    const all = [...new Set([...warnings, ...notes])];
    byId("note-list").replaceChildren(...all.map((note) => element("li", {}, ...withCode(note))));
    byId("note-count").textContent = all.length || "";
  });
  watch(["costs"], drawFirstNote);
}

/** Notes are about the recording, so beside the figures of a part they must say so. */
function drawFirstNote() {
  const [first] = state.measure.warnings;
  const isPart = state.range !== null || state.tracks.size > 0 || state.regions.size > 0;
  byId("first-note").hidden = first === undefined;
  byId("first-note").replaceChildren(isPart ? "Whole recording: " : "", ...withCode(first ?? ""));
}
