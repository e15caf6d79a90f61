// The comparison that `diff/page.rs` wrote into the page. A change is the old amount, the new one, and their noise.
import { payload } from "../common/payload.js";

export const { titles, measure, unit, whole, notes, files, lines } = payload;
/** With the libraries folded, and with all frames. Each is a list of calls in preorder, whose first is the root. */
export const trees = payload.trees.map(linkCalls);

function linkCalls(calls) {
  const root = { name: "all", home: "", depth: -1, total: whole, place: null };
  const open = [];
  return [root, ...calls].map((call, index) => {
    open.length = call.depth + 1;
    Object.assign(call, { index, parent: open.at(-1), children: [] });
    call.parent?.children.push(call);
    open.push(call);
    return call;
  });
}
