// A list of rows of one height, of which only those near the view exist.
import { clamp, element } from "./dom.js";

const SPARE_ROWS = 12;

export class VirtualList {
  #rows = new Map();
  #count = 0;
  #makeRow;

  constructor(scroller, rowHeight) {
    this.scroller = scroller;
    this.rowHeight = rowHeight;
    this.content = element("div");
    scroller.append(this.content);
    scroller.addEventListener("scroll", () => this.#fill());
    new ResizeObserver(() => this.#fill()).observe(scroller);
  }

  /** `centered` is a row to bring to the middle. */
  show(count, makeRow, centered = null) {
    this.#count = count;
    this.#makeRow = makeRow;
    this.#rows.clear();
    Object.assign(this.content.style, { height: `${count * this.rowHeight}px`, paddingTop: 0, overflowAnchor: "none" });
    this.content.replaceChildren();
    if (centered !== null) this.scroller.scrollTop = (centered + 0.5) * this.rowHeight - this.scroller.clientHeight / 2;
    this.#fill();
  }

  reveal(index) {
    const { scroller, rowHeight } = this;
    scroller.scrollTop = clamp(scroller.scrollTop, (index + 1) * rowHeight - scroller.clientHeight, index * rowHeight);
    this.#fill();
  }

  /** Rows that stay are left alone, so that selected text and a click under way survive. */
  #fill() {
    const { scrollTop, clientHeight } = this.scroller;
    const first = Math.max(0, Math.floor(scrollTop / this.rowHeight) - SPARE_ROWS);
    const end = Math.min(this.#count, Math.ceil((scrollTop + clientHeight) / this.rowHeight) + SPARE_ROWS);
    for (const [index, row] of this.#rows) {
      if (index < first || index >= end) {
        row.remove();
        this.#rows.delete(index);
      }
    }
    for (let index = end - 1; index >= first; index--) {
      if (this.#rows.has(index)) continue;
      this.#rows.set(index, this.#makeRow(index));
      this.content.insertBefore(this.#rows.get(index), this.#rows.get(index + 1) ?? null);
    }
    this.content.style.paddingTop = `${first * this.rowHeight}px`;
  }
}
