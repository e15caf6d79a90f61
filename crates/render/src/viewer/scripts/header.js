// The top of the page: the headline figures, the search field and the notes.
import { costs, matchedTime } from "./costs.js";
import { byId, element, onKeys } from "./dom.js";
import { formatCount, formatDuration, formatPercent } from "./figures.js";
import { clock, extent, facts, hasWarning, notes, threads, title } from "./profile.js";
import { search, state, watch } from "./state.js";
import { switchTheme } from "./theme.js";

export function setUpHeader() {
  Object.assign(byId("title"), { textContent: title, title });
  const icon = `data:image/svg+xml,${encodeURIComponent(byId("logo").outerHTML)}`;
  document.head.append(element("link", { rel: "icon", href: icon }));
  byId("switch-theme").onclick = switchTheme;
  byId("show-keys").onclick = () => byId("keys").showModal();
  setUpNotes();

  const field = byId("search");
  field.oninput = () => search(field.value);
  onKeys(field, { Enter: () => byId("table").focus(), Escape: () => (clearSearch() ? undefined : field.blur()) });
  watch(["costs"], drawHeadline);
  watch(["costs", "matches"], () => {
    byId("matched").value = state.matches ? `${formatPercent(matchedTime(state.matches), costs.whole.ns)} match` : "";
  });
}

/** Returns whether there was a search. */
export function clearSearch() {
  const hadQuery = byId("search").value !== "";
  byId("search").value = "";
  search("");
  return hadQuery;
}

function drawHeadline() {
  const { start, end } = state.range ?? extent;
  const figures = [
    [clock[0].toUpperCase() + clock.slice(1), formatDuration(costs.whole.ns)],
    ["Elapsed", formatDuration(threads.length > 0 ? (end - start) * 1e3 : 0)],
    ["Samples", formatCount(costs.whole.samples)],
    ["Threads", formatCount(state.threads.size || threads.length)],
  ];
  const entry = ([name, value]) => element("div", {}, element("dt.caption", {}, name), element("dd", {}, value));
  byId("headline").replaceChildren(...figures.map(entry));
}

/** Marks the commands in a note, which stand between backticks, and its options. */
function withCode(note) {
  return note
    .split(/(`[^`]+`|(?<=[\s(])--?[a-z][\w-]*)/)
    .map((part, index) => (index % 2 ? element("code", {}, part.replaceAll("`", "")) : part));
}

function setUpNotes() {
  byId("note-list").append(...notes.map((note) => element("li", {}, ...withCode(note))));
  byId("facts").append(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  byId("show-notes").onclick = byId("first-note").onclick = () => byId("notes").showModal();
  byId("note-count").append(notes.length || "");
  if (hasWarning) {
    byId("first-note").append(...withCode(notes[0]));
    byId("first-note").hidden = false;
  }
}
