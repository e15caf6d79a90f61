// A list of rows of one height, of which only those near the view exist.
import { clamp, element } from "./dom.js";

const SPARE_ROWS = 4;

export class VirtualList {
  #rows = new Map();
  #count = 0;
  #makeRow;
  // Asking the scroller for these while rows change would make the browser lay the page out again each time.
  #top = 0;
  #height = 0;

  constructor(scroller, rowHeight) {
    this.scroller = scroller;
    this.rowHeight = rowHeight;
    this.content = element("div", { style: "overflow-anchor: none" });
    scroller.append(this.content);
    const measure = () => {
      [this.#top, this.#height] = [scroller.scrollTop, scroller.clientHeight];
      this.#fill();
    };
    scroller.addEventListener("scroll", measure);
    new ResizeObserver(measure).observe(scroller);
  }

  /** `centered` is a row to bring to the middle. */
  show(count, makeRow, centered = null) {
    this.#count = count;
    this.#makeRow = makeRow;
    this.#rows.clear();
    Object.assign(this.content.style, { height: `${count * this.rowHeight}px`, paddingTop: 0 });
    this.content.replaceChildren();
    if (centered !== null) this.#scrollTo((centered + 0.5) * this.rowHeight - this.scroller.clientHeight / 2);
    this.#fill();
  }

  isInView(index) {
    return this.#top <= index * this.rowHeight && (index + 1) * this.rowHeight <= this.#top + this.#height;
  }

  /** Each row that exists, with its index. */
  forEach(visit) {
    this.#rows.forEach(visit);
  }

  reveal(index) {
    const top = clamp(this.#top, (index + 1) * this.rowHeight - this.#height, index * this.rowHeight);
    if (top !== this.#top && this.#height > 0) this.#scrollTo(top);
    this.#fill();
  }

  #scrollTo(top) {
    this.scroller.scrollTop = top;
    [this.#top, this.#height] = [this.scroller.scrollTop, this.scroller.clientHeight];
  }

  /** Rows that stay are left alone, so that selected text and a click under way survive. */
  #fill() {
    const top = clamp(this.#top, 0, this.#count * this.rowHeight - this.#height);
    const first = Math.max(0, Math.floor(top / this.rowHeight) - SPARE_ROWS);
    const end = Math.min(this.#count, Math.ceil((top + this.#height) / this.rowHeight) + SPARE_ROWS);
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
