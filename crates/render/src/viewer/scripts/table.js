// The table of functions. A search narrows it.
import { costs } from "./costs.js";
import { byId, clamp, element, onKeys, span } from "./dom.js";
import { formatDuration, formatMargin, formatPercent } from "./figures.js";
import { functions } from "./profile.js";
import { choose, state, watch } from "./state.js";
import { functionName, meter } from "./theme.js";
import { VirtualList } from "./virtual-list.js";

const TABLE_ROW_HEIGHT = 26;
const PAGE_ROWS = 10;

const collator = new Intl.Collator("en", { numeric: true });
const byTime = (first, second) => (a, b) => first[a] - first[b] || second[a] - second[b];
const byText = (field) => (a, b) => collator.compare(functions[a][field], functions[b][field]);
const COLUMNS = [
  { title: "Self", compare: byTime(costs.functions.own, costs.functions.total), descending: true },
  { title: "Total", compare: byTime(costs.functions.total, costs.functions.own), descending: true },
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
  watch(["costs", "matches"], listFunctions);
  watch(["chosen"], () => {
    if (chosenRow() >= 0 && byId("table").matches(":focus-within")) tableList.reveal(chosenRow());
    markChosenRow();
  });
  const move = (rows) => () => {
    if (listed.length > 0) choose(listed[clamp(chosenRow() + rows, 0, listed.length - 1)]);
  };
  onKeys(byId("table"), {
    ArrowUp: move(-1),
    ArrowDown: move(1),
    PageUp: move(-PAGE_ROWS),
    PageDown: move(PAGE_ROWS),
    Home: move(-Infinity),
    End: move(Infinity),
  });
}

const chosenRow = () => listed.indexOf(state.chosen?.id);

function sortBy(column) {
  order = { column, descending: column === order.column ? !order.descending : column.descending };
  byId("table-body").scrollTop = 0;
  listFunctions();
}

function listFunctions() {
  const { column, descending } = order;
  listed = [...functions.keys()].filter((id) => costs.functions.total[id] > 0 && (state.matches?.[id] ?? true));
  listed.sort(descending ? (a, b) => column.compare(b, a) : column.compare);
  COLUMNS.forEach(({ header }) => (header.ariaSort = null));
  column.header.ariaSort = descending ? "descending" : "ascending";
  drawTable();
}

function markChosenRow() {
  const chosen = `function-${state.chosen?.id}`;
  byId("table").setAttribute("aria-activedescendant", chosen);
  for (const row of tableList.content.children) row.ariaSelected = row.id === chosen;
}

function drawTable() {
  byId("table").ariaRowCount = listed.length + 1;
  if (listed.length > 0) tableList.show(listed.length, makeFunctionRow);
  else tableList.show(1, () => element("div.nothing", {}, state.matches ? "No function matches." : "No samples here."));
}

function makeFunctionRow(index) {
  const id = listed[index];
  const { own, ownVariance, total, totalVariance } = costs.functions;
  const { layer, home } = functions[id];
  const cells = [
    costCell(own[id], ownVariance[id], layer),
    costCell(total[id], totalVariance[id], layer),
    functionName(id),
    element("span.path.clipped.quiet", { title: home }, element("bdi", { dir: "ltr" }, home)),
  ];
  cells.forEach((cell) => (cell.role = "gridcell"));
  const onclick = () => {
    choose(id);
    byId("table").focus();
  };
  const roles = { role: "row", ariaRowIndex: index + 2, ariaSelected: id === state.chosen?.id };
  return element("div.function-row", { id: `function-${id}`, onclick, ...roles }, ...cells);
}

function costCell(ns, variance, layer) {
  const { whole } = costs;
  const bar = meter([[layer, ns]], whole.ns);
  if (ns === 0) return span("cost", bar, span("figure.quiet", "0%"));
  const margin = span("figure.quiet.margin", formatMargin(ns, variance, whole));
  return span(
    "cost",
    bar,
    span("figure", formatPercent(ns, whole.ns)),
    margin,
    span("figure.quiet", formatDuration(ns)),
  );
}
