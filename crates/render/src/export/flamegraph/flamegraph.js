// Zoom and search for the stand-alone flame graph.

const HINT = "Click a box to zoom. Press / to search and Escape to reset.";
const ROW_HEIGHT = 20;
const LABEL_PADDING = 5;
/** The picture is as tall as its boxes with this fraction of the width need. */
const VISIBLE = 0.005;

const container = document.getElementById("boxes");
const header = document.getElementById("header");
const statusLine = document.getElementById("status");
// Each box comes before the boxes below it.
const boxes = Array.from(container.children, (element) => ({
  element,
  start: Number(element.dataset.start),
  value: Number(element.dataset.ns ?? element.dataset.bytes),
  y: Number(element.getAttribute("y")),
  name: element.querySelector("text").textContent,
  tooltip: element.querySelector("title").textContent,
}));
const boxOfElement = new Map(boxes.map((box) => [box.element, box]));
const ruler = new OffscreenCanvas(1, 1).getContext("2d");
ruler.font = "12px system-ui, sans-serif";
const [searchField, resetButton] = addControls();
let zoomed = boxes[0];
let restingStatus = HINT;

function addControls() {
  const holder = document.createElementNS(container.namespaceURI, "foreignObject");
  Object.entries({ x: "59%", y: 12, width: "40%", height: 36 }).forEach((pair) => holder.setAttribute(...pair));
  const [field, button] = ["input", "button"].map((tag) =>
    document.createElementNS("http://www.w3.org/1999/xhtml", tag),
  );
  field.type = "search";
  field.placeholder = field.ariaLabel = "Search functions and files";
  button.textContent = "Reset";
  holder.append(field, button);
  header.append(holder);
  return [field, button];
}

/** As much of a name as fits, in whole letters. */
function fitted(name, pixels) {
  const fits = (text) => ruler.measureText(text).width <= pixels;
  if (pixels < 2 * LABEL_PADDING) return "";
  if (fits(name)) return name;
  const letters = [...name];
  let count = Math.floor((letters.length * pixels) / ruler.measureText(name).width);
  while (count > 0 && !fits(`${letters.slice(0, count).join("")}…`)) count--;
  return count < 2 ? "" : `${letters.slice(0, count).join("")}…`;
}

function zoom(target) {
  zoomed = target;
  const span = target.value || 1;
  const pixels = 0.98 * document.documentElement.getBoundingClientRect().width;
  let bottom = 0;
  for (const { element, start, value, y, name } of boxes) {
    const left = Math.max(start, target.start) - target.start;
    const fraction = (Math.min(start + value - target.start, target.value) - left) / span;
    element.classList.toggle("outside", fraction <= 0);
    element.classList.toggle("above", y < target.y);
    if (fraction >= VISIBLE) bottom = Math.max(bottom, y);
    if (fraction > 0) {
      element.setAttribute("x", `${(100 * left) / span}%`);
      element.setAttribute("width", `${100 * fraction}%`);
      element.lastChild.textContent = fitted(name, fraction * pixels - 2 * LABEL_PADDING);
    }
  }
  document.documentElement.setAttribute("height", container.y.baseVal.value + bottom + 2 * ROW_HEIGHT);
}

/** As in the viewer, words must all be found in the name or the place. Between slashes is a regular expression. */
function matcher(query) {
  try {
    const pattern = /^\/.+\/$/.test(query) && new RegExp(query.slice(1, -1), "i");
    if (pattern) return (...texts) => texts.some((text) => pattern.test(text));
  } catch {
    // Not a pattern yet: look for it as it stands.
  }
  const words = query.toLowerCase().split(/\s+/);
  return (name, place) => {
    const isAnywhere = (word) => `${name} ${place}`.toLowerCase().includes(word);
    const lastName = name.toLowerCase().split(/\.|::/).at(-1);
    const isDottedName = (parts) => parts.length > 1 && lastName.startsWith(parts.at(-1)) && parts.every(isAnywhere);
    return words.every((word) => isAnywhere(word) || isDottedName(word.split(".")));
  };
}

function reset() {
  searchField.value = "";
  search();
  zoom(boxes[0]);
}

function search() {
  const query = searchField.value.trim();
  const isMatch = matcher(query);
  let matched = 0;
  let countedUntil = 0;
  for (const { element, start, value, name, tooltip } of boxes.slice(1)) {
    const matches = query !== "" && isMatch(name, tooltip.slice(name.length + 2, tooltip.lastIndexOf(": ") - 1));
    element.classList.toggle("match", matches);
    if (matches && start >= countedUntil) {
      matched += value;
      countedUntil = start + value;
    }
  }
  container.classList.toggle("searching", query !== "");
  const bound = container.dataset.leftOut > 0 ? "at least " : "";
  restingStatus = query ? `Matched ${bound}${((100 * matched) / (boxes[0].value || 1)).toFixed(1)}%` : HINT;
  statusLine.textContent = restingStatus;
}

const boxAt = (event) => boxOfElement.get(event.target.closest("svg"));
container.addEventListener("click", (event) => zoom(boxAt(event) ?? zoomed));
container.addEventListener("pointerover", (event) => (statusLine.textContent = boxAt(event)?.tooltip));
container.addEventListener("pointerleave", () => (statusLine.textContent = restingStatus));
searchField.addEventListener("input", search);
resetButton.addEventListener("click", reset);
addEventListener("scroll", () => header.setAttribute("transform", `translate(0 ${scrollY})`));
addEventListener("resize", () => zoom(zoomed));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    reset();
  } else if (event.key === "/" && event.target !== searchField) {
    event.preventDefault();
    searchField.focus();
    searchField.select();
  }
});
search();
zoom(zoomed);
