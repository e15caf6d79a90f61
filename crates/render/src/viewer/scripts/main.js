// Starting the page, and the keys that work anywhere in it.
import { costs, weigh } from "./costs.js";
import { byId, onKeys } from "./dom.js";
import { regroupFlame, resetZoom, setUpFlame } from "./flame.js";
import { clearSearch, setUpHeader } from "./header.js";
import { setUpInspector } from "./inspector.js";
import { setUpSplitter } from "./splitter.js";
import { drawEverything, state } from "./state.js";
import { setUpTable } from "./table.js";
import { switchTheme } from "./theme.js";
import { clearSelection, setUpTimeline } from "./timeline.js";

function chooseHottest() {
  const { own } = costs.functions;
  if (costs.whole.ns > 0) state.chosen = { id: own.indexOf(own.reduce((a, b) => Math.max(a, b))), members: null };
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
  onKeys(document.body, Object.fromEntries(Object.entries(shortcuts).map(([key, action]) => [key, unlessTyping(action)])));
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
