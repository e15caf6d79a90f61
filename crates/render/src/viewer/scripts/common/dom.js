// Making elements. Text only ever enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

/** `kind` is a tag with optional classes: "span.figure.quiet". */
export function element(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

export const span = (classes, ...children) => element(`span.${classes}`, {}, ...children);

export const link = (label, onclick) => element("button.link", { onclick }, label);

/** Marks the commands in a note, which stand between backticks, and its options. */
export function withCode(note) {
  return note
    .split(/(`[^`]+`|(?<=[\s(])--?[a-z][\w-]*)/)
    .map((part, index) => (index % 2 ? element("code", {}, part.replaceAll("`", "")) : part));
}

/** Replaces what a list holds. If the keyboard was on one of its buttons, it stays in that place. */
export function refill(list, ...children) {
  const buttons = () => [...list.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  list.replaceChildren(...children);
  if (focused >= 0) (buttons()[focused] ?? buttons()[0])?.focus();
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** A cleared context that draws in CSS pixels and is sharp at any zoom. */
export function blankContext(canvas, width, height) {
  const [columns, rows] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== columns || canvas.height !== rows) Object.assign(canvas, { width: columns, height: rows });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width + 1, height + 1);
  return context;
}

/** Runs `actions[key]` for a key pressed in `target`. An action that returns false leaves the key to others. */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || action(event) === false) return;
    event.preventDefault();
    event.stopPropagation();
  });
}

/** Calls `move` with each pointer event until the press that `down` began is over. */
export function followDrag(down, move, finish = () => {}) {
  const target = down.currentTarget;
  target.setPointerCapture(down.pointerId);
  target.addEventListener("pointermove", move);
  const stop = () => {
    target.removeEventListener("pointermove", move);
    finish();
  };
  target.addEventListener("lostpointercapture", stop, { once: true });
}
