// Starting the page, and the keys that work anywhere in it.
import { clearSelection } from "./brush.js";
import { byId, onKeys } from "./common/dom.js";
import { setUpSplitter } from "./common/splitter.js";
import { drawEverything, state, update } from "./common/store.js";
import { setUpTheme, switchTheme } from "./common/theme.js";
import { resetZoom, setUpFlame } from "./flame.js";
import { clearSearch, setUpHeader, startSearch } from "./header.js";
import { chooseHottest } from "./hot-lines.js";
import { setUpInspector } from "./inspector.js";
import { focusList, setUpLists } from "./lists.js";
import { setUpMeasures, showNextMeasure } from "./measures.js";
import { setFolded } from "./navigation.js";
import { setUpAddress, setUpState } from "./state.js";
import { setUpTimeline } from "./timeline.js";

function setUpShortcuts() {
  const shortcuts = {
    "/": startSearch,
    "?": () => byId("keys").showModal(),
    1: () => byId("brush").focus(),
    2: focusList,
    3: () => byId("flame-scroll").focus(),
    4: () => byId("source").focus(),
    b: () => update({ isInverted: !state.isInverted }),
    f: () => setFolded(!state.isFolded),
    i: () => update({ showsInstructions: !state.showsInstructions }),
    l: () => update({ isByLine: !state.isByLine }),
    m: showNextMeasure,
    n: () => byId("notes").showModal(),
    t: switchTheme,
    Backspace: () => byId("back").click(),
    Escape: () => clearSearch() || resetZoom() || clearSelection(),
  };
  const unlessTyping = (action) => (event) => !event.target.closest("input, dialog") && action();
  onKeys(
    document.body,
    Object.fromEntries(Object.entries(shortcuts).map(([key, action]) => [key, unlessTyping(action)])),
  );
}

setUpState();
chooseHottest();
document.querySelectorAll(".splitter").forEach(setUpSplitter);
setUpTheme();
setUpHeader();
setUpMeasures();
setUpTimeline();
setUpLists();
setUpFlame();
setUpInspector();
setUpShortcuts();
setUpAddress();
drawEverything();
