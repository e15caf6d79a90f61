// Starting the page, and the keys that work anywhere in it.
import { costs, weigh } from "./costs.js";
import { byId, onKeys } from "./dom.js";
import { regroupFlame, resetZoom, setUpFlame } from "./flame.js";
import { clearSearch, setUpHeader } from "./header.js";
import { setUpInspector } from "./inspector.js";
import { functions, hasText, stacks } from "./profile.js";
import { setUpSplitter } from "./splitter.js";
import { drawEverything, state } from "./state.js";
import { setUpTable } from "./table.js";
import { switchTheme } from "./theme.js";
import { clearSelection, setUpTimeline } from "./timeline.js";

/** The page opens on the user's own function that has the most time, with the libraries that it calls. */
function chooseHottest() {
  const owners = new Int32Array(stacks.count);
  const times = new Float64Array(functions.length);
  const isOwn = functions.map(({ users, file }) => users && hasText(file));
  for (let stack = 0; stack < stacks.count; stack++) {
    const inherited = stacks.parent[stack] < 0 ? -1 : owners[stacks.parent[stack]];
    owners[stack] = isOwn[stacks.function[stack]] ? stacks.function[stack] : inherited;
    times[owners[stack] < 0 ? stacks.function[stack] : owners[stack]] += costs.stacks.own[stack];
  }
  if (costs.whole.ns > 0) state.chosen = { id: times.indexOf(times.reduce((a, b) => Math.max(a, b))), members: null };
}

function setUpShortcuts() {
  const shortcuts = {
    "/": () => byId("search").focus(),
    "?": () => byId("keys").showModal(),
    1: () => byId("brush").focus(),
    2: () => byId("flame-scroll").focus(),
    3: () => byId("table").focus(),
    4: () => byId("source").focus(),
    b: () => regroupFlame("inverted", !state.inverted),
    l: () => regroupFlame("byLine", !state.byLine),
    n: () => byId("notes").showModal(),
    t: switchTheme,
    Escape: () => clearSearch() || resetZoom() || clearSelection(),
  };
  const unlessTyping = (action) => (event) => !event.target.closest("input, dialog") && action();
  onKeys(
    document.body,
    Object.fromEntries(Object.entries(shortcuts).map(([key, action]) => [key, unlessTyping(action)])),
  );
}

weigh(state.range, state.threads);
chooseHottest();
document.querySelectorAll(".splitter").forEach(setUpSplitter);
setUpHeader();
setUpTimeline();
setUpFlame();
setUpTable();
setUpInspector();
setUpShortcuts();
drawEverything();
document.body.dataset.ready = "";
