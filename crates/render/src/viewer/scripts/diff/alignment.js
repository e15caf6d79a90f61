// Setting two versions of a file side by side, by Myers's algorithm.

/** With more edits than this, the files are set side by side as they stand. */
const MOST_EDITS = 2000;

/** Rows of an old and a new line number, where 0 is no line. Edited lines stand beside each other. */
export function align(old, now) {
  const rows = [];
  let [left, right] = [0, 0];
  for (const [oldIndex, newIndex] of [...commonLines(old, now), [old.length, now.length]]) {
    while (left < oldIndex || right < newIndex)
      rows.push([left < oldIndex ? ++left : 0, right < newIndex ? ++right : 0]);
    if (oldIndex < old.length) rows.push([++left, ++right]);
  }
  return rows;
}

/** The pairs of indices of a longest common subsequence. */
function commonLines(old, now) {
  // After each number of edits, how far into `old` a way has come on each diagonal.
  const fronts = [];
  const reach = (edits, diagonal) => (Math.abs(diagonal) <= edits ? fronts[edits][diagonal + edits] : -1);
  const lastEdit = (edits, diagonal) => {
    if (edits === 0) return { from: 0, start: 0 };
    const [inserted, removed] = [reach(edits - 1, diagonal + 1), reach(edits - 1, diagonal - 1)];
    return inserted > removed ? { from: diagonal + 1, start: inserted } : { from: diagonal - 1, start: removed + 1 };
  };
  const traceBack = (lastDiagonal) => {
    const pairs = [];
    for (let edits = fronts.length - 1, diagonal = lastDiagonal; edits >= 0; edits--) {
      const { from, start } = lastEdit(edits, diagonal);
      for (let x = reach(edits, diagonal) - 1; x >= start; x--) pairs.push([x, x - diagonal]);
      diagonal = from;
    }
    return pairs.reverse();
  };

  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    fronts.push(new Int32Array(2 * edits + 1));
    for (let diagonal = -edits; diagonal <= edits; diagonal += 2) {
      let x = lastEdit(edits, diagonal).start;
      while (x < old.length && old[x] === now[x - diagonal]) x++;
      fronts[edits][diagonal + edits] = x;
      if (x >= old.length && x - diagonal >= now.length) return traceBack(diagonal);
    }
  }
  return [];
}
