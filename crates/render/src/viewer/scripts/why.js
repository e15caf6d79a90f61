// The chosen line in full, with what its weight went to and what would help.
import { formatAmount } from "./amounts.js";
import { byId, element, span, withCode } from "./common/dom.js";
import { costs } from "./costs.js";
import { categories, causes, cures } from "./profile.js";
import { reasonTag, share, swatch } from "./tags.js";

/** As in the terminal's summary, a cure must concern this share of its line, and a smaller one of the whole. */
const CURE_SHARES = { line: 0.25, whole: 0.01 };
const LEAST_PART = 0.01;

/** `cost` is the line's total and its split, and `spot` what it answers for. Either may be missing. */
export function drawWhy(text, cost, spot) {
  byId("why").hidden = !cost;
  if (!cost) return;
  const parts = [...cost.split.entries()].filter(([, value]) => value >= LEAST_PART * cost.total && value > 0);
  const part = ([category, value]) =>
    span("part", swatch(categories[category].layer), `${categories[category].name} ${formatAmount(value)}`);
  const tags = spot?.reasons().filter(({ isCause }) => isCause) ?? [];
  byId("chosen-line").replaceChildren(...text);
  byId("chosen-split").replaceChildren(...parts.sort(([, a], [, b]) => b - a).map(part));
  byId("chosen-causes").replaceChildren(...tags.map(reasonTag));
  byId("chosen-cure").replaceChildren(...(spot ? describeCure(spot) : []));
}

function describeCure(spot) {
  const [[cure, { cause, value } = {}] = []] = [...spot.cures].sort(([, a], [, b]) => b.value - a.value);
  if (!(value >= CURE_SHARES.line * spot.value && value >= CURE_SHARES.whole * costs.whole.value)) return [];
  return [element("b", {}, `Up to ${share(value)} in ${causes[cause]}. `), ...withCode(cures[cure])];
}
