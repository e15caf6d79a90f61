// The table of functions. A search narrows it.
import { byId, clamp, element, onKeys } from "./common/dom.js";
import { state, update, watch } from "./common/store.js";
import { VirtualList } from "./common/virtual-list.js";
import { costs } from "./costs.js";
import { chooseFunction } from "./navigation.js";
import { functionOfStep, pathOf } from "./paths.js";
import { functions } from "./profile.js";
import { found } from "./search.js";
import { costCell, functionName, placeTag } from "./tags.js";

const TABLE_ROW_HEIGHT = 26;
const PAGE_ROWS = 10;

const collator = new Intl.Collator("en", { numeric: true });
const byValue = (first, second) => (a, b) => first[a] - first[b] || second[a] - second[b];
const byText = (field) => (a, b) => collator.compare(functions[a][field], functions[b][field]);
const COLUMNS = [
  { title: "Self", compare: byValue(costs.functions.own, costs.functions.total), descending: true },
  { title: "Total", compare: byValue(costs.functions.total, costs.functions.own), descending: true },
  { title: "Function", compare: byText("name"), descending: false },
  { title: "Location", compare: byText("home"), descending: false },
];

const tableList = new VirtualList(byId("table-body"), TABLE_ROW_HEIGHT);
let order = { column: COLUMNS[0], descending: true };
let listed = [];

export function setUpTable() {
  for (const column of COLUMNS) {
    const button = element("button", { onclick: () => sortBy(column) }, column.title);
    column.header = element("div", { role: "columnheader" }, button);
    byId("table-head").append(column.header);
  }
  watch(["costs", "query", "list"], (changes) => {
    if (byId("table").hidden) return;
    listFunctions();
    if (changes.has("query") || changes.has("measure")) tableList.reveal(0);
  });
  watch(["chosen"], () => {
    if (chosenRow() >= 0) tableList.reveal(chosenRow());
    markChosenRow();
  });
  const move = (rows) => () => {
    if (listed.length > 0) chooseFunction(listed[clamp(chosenRow() + rows, 0, listed.length - 1)]);
  };
  onKeys(byId("table"), {
    ArrowUp: move(-1),
    ArrowDown: move(1),
    PageUp: move(-PAGE_ROWS),
    PageDown: move(PAGE_ROWS),
    Home: move(-Infinity),
    End: move(Infinity),
    Enter: () => update({ zoom: state.chosen }),
  });
}

const chosenFunction = () => state.chosen && functionOfStep(state.chosen.steps[state.chosen.at]);

const chosenRow = () => listed.indexOf(chosenFunction());

function sortBy(column) {
  order = { column, descending: column === order.column ? !order.descending : column.descending };
  byId("table-body").scrollTop = 0;
  listFunctions();
}

function listFunctions() {
  const { column, descending } = order;
  listed = [...functions.keys()].filter((id) => costs.functions.total[id] > 0 && (found.functions?.[id] ?? true));
  listed.sort(descending ? (a, b) => column.compare(b, a) : column.compare);
  COLUMNS.forEach(({ header }) => (header.ariaSort = null));
  column.header.ariaSort = descending ? "descending" : "ascending";
  drawTable();
}

function markChosenRow() {
  const chosen = `function-${chosenFunction()}`;
  byId("table").setAttribute("aria-activedescendant", chosen);
  for (const row of tableList.content.children) row.ariaSelected = row.id === chosen;
}

function drawTable() {
  byId("table").ariaRowCount = listed.length + 1;
  if (listed.length > 0) tableList.show(listed.length, makeFunctionRow);
  else
    tableList.show(1, () => element("div.nothing", {}, found.functions ? "No function matches." : "No samples here."));
}

function makeFunctionRow(index) {
  const id = listed[index];
  const { own, ownVariance, total, totalVariance } = costs.functions;
  const { layer, home } = functions[id];
  const cells = [
    costCell(own[id], ownVariance[id], [[layer, own[id]]]),
    costCell(total[id], totalVariance[id], [[layer, total[id]]]),
    functionName(id),
    placeTag(home),
  ];
  cells.forEach((cell) => (cell.role = "gridcell"));
  const onclick = () => {
    chooseFunction(id);
    byId("table").focus();
  };
  const ondblclick = () => update({ zoom: pathOf([id]) });
  const roles = { role: "row", ariaRowIndex: index + 2, ariaSelected: id === chosenFunction() };
  return element("div.function-row", { id: `function-${id}`, onclick, ondblclick, ...roles }, ...cells);
}
