// The one place for what the user has chosen. Views name the parts that they show, and are drawn at most once a frame.

export const state = {};

const views = [];
let changed = new Set();

/** Views are drawn in the order of these calls. One may add to the changed parts, for those after it. */
export function watch(parts, draw) {
  views.push({ parts, draw });
}

export function update(changes) {
  const parts = Object.keys(changes).filter((part) => changes[part] !== state[part]);
  Object.assign(state, changes);
  redraw(...parts);
}

export function redraw(...parts) {
  if (changed.size === 0 && parts.length > 0) requestAnimationFrame(drawChanges);
  parts.forEach((part) => changed.add(part));
}

export function drawChanges() {
  const parts = changed;
  changed = new Set();
  for (const view of views) if (view.parts.some((part) => parts.has(part))) view.draw(parts);
}

export function drawEverything() {
  redraw(...Object.keys(state));
  drawChanges();
  document.body.dataset.ready = "";
}

/** Ties a group of buttons to a part of the state, with one value for each. */
export function setUpSwitch(group, part, values, pick = (value) => update({ [part]: value })) {
  [...group.children].forEach((button, index) => {
    button.onclick = () => pick(values[index]);
    watch([part], () => (button.ariaPressed = state[part] === values[index]));
  });
}
