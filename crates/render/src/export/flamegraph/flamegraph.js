// Zoom and search for the stand-alone flame graph.

const HINT = "Click a box to zoom. Press / to search and Escape to reset.";
const NARROWEST_LABEL_PIXELS = 24;

const container = document.getElementById("boxes");
const statusLine = document.getElementById("status");
// Each box comes before the boxes below it.
const boxes = Array.from(container.children, (element) => ({
  element,
  start: Number(element.dataset.start),
  ns: Number(element.dataset.ns),
  y: Number(element.getAttribute("y")),
  name: element.querySelector("text").textContent,
  tooltip: element.querySelector("title").textContent,
}));
const boxOfElement = new Map(boxes.map((box) => [box.element, box]));
const searchField = addSearchField();
let zoomed = boxes[0];
let restingStatus = HINT;

function addSearchField() {
  const holder = document.createElementNS(container.namespaceURI, "foreignObject");
  Object.entries({ x: "74%", y: 12, width: "25%", height: 36 }).forEach((pair) => holder.setAttribute(...pair));
  const field = document.createElementNS("http://www.w3.org/1999/xhtml", "input");
  field.type = "search";
  field.placeholder = field.ariaLabel = "Search functions";
  holder.append(field);
  document.documentElement.append(holder);
  return field;
}

function zoom(target) {
  zoomed = target;
  const span = target.ns || 1;
  for (const { element, start, ns, y } of boxes) {
    const left = Math.max(start, target.start) - target.start;
    const fraction = (Math.min(start + ns - target.start, target.ns) - left) / span;
    element.classList.toggle("outside", fraction <= 0);
    element.classList.toggle("above", y < target.y);
    element.classList.toggle("narrow", fraction * innerWidth < NARROWEST_LABEL_PIXELS);
    if (fraction > 0) {
      element.setAttribute("x", `${(100 * left) / span}%`);
      element.setAttribute("width", `${100 * fraction}%`);
    }
  }
}

function search() {
  const query = searchField.value.toLowerCase();
  let matched = 0;
  let countedUntil = 0;
  for (const { element, start, ns, name } of boxes.slice(1)) {
    const matches = query !== "" && name.toLowerCase().includes(query);
    element.classList.toggle("match", matches);
    if (matches && start >= countedUntil) {
      matched += ns;
      countedUntil = start + ns;
    }
  }
  container.classList.toggle("searching", query !== "");
  restingStatus = query ? `Matched ${((100 * matched) / (boxes[0].ns || 1)).toFixed(1)}%` : HINT;
  statusLine.textContent = restingStatus;
}

const boxAt = (event) => boxOfElement.get(event.target.closest("svg"));
container.addEventListener("click", (event) => zoom(boxAt(event) ?? zoomed));
container.addEventListener("pointerover", (event) => (statusLine.textContent = boxAt(event)?.tooltip));
container.addEventListener("pointerleave", () => (statusLine.textContent = restingStatus));
searchField.addEventListener("input", search);
addEventListener("resize", () => zoom(zoomed));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    searchField.value = "";
    search();
    zoom(boxes[0]);
  } else if (event.key === "/" && event.target !== searchField) {
    event.preventDefault();
    searchField.focus();
  }
});
search();
zoom(zoomed);
