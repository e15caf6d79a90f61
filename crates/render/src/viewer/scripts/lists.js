// The pane of the two lists, and what it says about the weight that they leave out.
import { formatAmount } from "./amounts.js";
import { byId, link } from "./common/dom.js";
import { counted } from "./common/figures.js";
import { state, update, watch } from "./common/store.js";
import { costs } from "./costs.js";
import { setUpHotLines } from "./hot-lines.js";
import { setFolded } from "./navigation.js";
import { kinds } from "./profile.js";
import { found } from "./search.js";
import { setUpTable } from "./table.js";
import { wholeTree } from "./tree.js";

export function setUpLists() {
  const [lines, table] = byId("list-switch").children;
  lines.onclick = () => update({ list: "lines", query: found.functions ? "" : state.query });
  table.onclick = () => update({ list: "functions" });
  watch(["list", "query"], () => {
    const showsTable = state.list === "functions" || found.functions !== null;
    [byId("hot").hidden, byId("table").hidden] = [showsTable, !showsTable];
    [lines.ariaPressed, table.ariaPressed] = [!showsTable, showsTable];
  });
  watch(["measure"], () => byId("lists").classList.toggle("has-margins", state.measure.isHeap));
  watch(["costs", "query"], drawListRemark);
  setUpHotLines();
  setUpTable();
}

export function focusList() {
  (byId("hot").hidden ? byId("table") : byId("hot").querySelector(".hot-row"))?.focus();
}

function drawListRemark() {
  const hidden = found.functions && state.isFolded ? foldedMatches() : 0;
  const idlers = state.measure.name === "async" ? "background tasks" : "idle threads";
  let [remark, action] = ["", ""];
  if (hidden > 0) {
    [remark, action] = [`${counted(hidden, "more function")} inside libraries`, link("Unfold", () => setFolded(false))];
  } else if (costs.idle > 0) {
    remark = `${formatAmount(costs.idle)} of ${idlers} ${state.showsIdle ? "included" : "set aside"}`;
    action = link(state.showsIdle ? "Set aside" : "Include", () => update({ showsIdle: !state.showsIdle }));
  }
  byId("list-remark").textContent = remark;
  byId("list-action").replaceChildren(action);
}

/** How many of the functions that the search finds have weight, but only in frames that are folded away. */
function foldedMatches() {
  const [hasWeight, hidden] = [new Uint8Array(wholeTree.count), new Set()];
  costs.kinds.forEach((value, kind) => (hasWeight[kinds.stack[kind]] ||= value > 0));
  for (let stack = wholeTree.count - 1; stack >= 0; stack--) {
    if (!hasWeight[stack]) continue;
    const id = wholeTree.function[stack];
    if (wholeTree.parent[stack] >= 0) hasWeight[wholeTree.parent[stack]] = 1;
    if (found.functions[id] && costs.functions.total[id] === 0) hidden.add(id);
  }
  return hidden.size;
}
