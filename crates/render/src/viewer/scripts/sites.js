// The lines that answer for each sample, and why they took what they took. The rules are those of the terminal's summary.
import { costs } from "./costs.js";
import { categories, causes, frames, functions, isShowable, kinds, layers } from "./profile.js";
import { innermost, perTree, stacks } from "./tree.js";

const LEAST_REASON = 0.1;

const isPythonLayer = layers.map(({ name }) => ["Python", "PyPy JIT"].includes(name));
const isPython = (frame) => isPythonLayer[functions[frames.function[frame]].layer];

/** For each stack, the stack that answers for it in each sense, or -1. */
export const sites = perTree(() => {
  const orElse = (first, second) => first.map((site, stack) => (site >= 0 ? site : second[stack]));
  const usersPython = innermost((frame) => frames.users[frame] && isPython(frame));
  const users = innermost((frame) => frames.users[frame] && (isPython(frame) || isShowable(frame)));
  const python = orElse(usersPython, innermost(isPython));
  const code = innermost((frame) => !functions[frames.function[frame]].isState);
  return {
    python,
    compiled: users.map((site) => (site >= 0 && !isPython(stacks.frame[site]) ? site : -1)),
    holder: orElse(orElse(users, python), code).map((site, stack) => (site >= 0 ? site : stack)),
    showable: innermost(isShowable),
  };
});

/** The weight of some kinds, with what it went to. */
class Spot {
  value = 0;
  variance = 0;
  /** By category. */
  split = categories.map(() => 0);
  /** The same for the kinds that have no cause. */
  #unexplained = categories.map(() => 0);
  #causes = causes.map(() => 0);
  /** By the index of the cure, as { cause, value }. */
  cures = new Map();
  heaviestKind = -1;
  /** The stack that answers for the heaviest kind. */
  site = -1;

  add(kind, site) {
    const [value, cause, cure] = [costs.kinds[kind], kinds.cause[kind], kinds.cure[kind]];
    this.value += value;
    this.variance += costs.kindVariances[kind];
    this.split[kinds.category[kind]] += value;
    if (cause >= 0) this.#causes[cause] += value;
    else this.#unexplained[kinds.category[kind]] += value;
    if (cure >= 0) this.cures.set(cure, { cause, value: value + (this.cures.get(cure)?.value ?? 0) });
    if (this.heaviestKind < 0 || value > costs.kinds[this.heaviestKind]) [this.heaviestKind, this.site] = [kind, site];
  }

  /** The largest parts: the cause of each sample that has one, and the layer or the wait of the others. */
  reasons() {
    const parts = [
      ...causes.map((name, cause) => ({ name, part: this.#causes[cause] / this.value, isCause: true })),
      ...categories.map(({ name }, at) => ({ name, part: this.#unexplained[at] / this.value, isCause: false })),
    ];
    return parts.filter(({ part }) => part >= LEAST_REASON).sort((a, b) => b.part - a.part);
  }
}

/** The spots of some keys, from columns that have the key and the site of each kind. */
export function spotsOf(wanted, { keys, sites: siteOfKind }) {
  const spots = new Map(wanted.map((key) => [key, new Spot()]));
  for (let kind = 0; kind < kinds.count; kind++) {
    if (keys[kind] >= 0 && costs.kinds[kind] > 0) spots.get(keys[kind])?.add(kind, siteOfKind[kind]);
  }
  return [...spots.values()];
}

/** The kinds for which some line of the last file that was asked for answers. A drag asks for it again and again. */
const answersInFile = perTree(() => ({ file: null, answers: [] }));

/** The spots of a file by line. A line that only leads to other lines of the user's has none. */
export function spotsInFile(file) {
  const known = answersInFile();
  if (known.file !== file) Object.assign(known, { file, answers: findAnswers(file) });
  const spots = new Map();
  for (const { kind, line, site } of known.answers) {
    if (costs.kinds[kind] > 0) (spots.get(line) ?? spots.set(line, new Spot()).get(line)).add(kind, site);
  }
  return spots;
}

function findAnswers(file) {
  const { python, compiled, showable } = sites();
  const lineOf = (site) => (site >= 0 && stacks.file[site] === file ? frames.line[stacks.frame[site]] : 0);
  const answers = [];
  stacks.ofKind.forEach((stack, kind) => {
    const [first, second, third] = [lineOf(python[stack]), lineOf(compiled[stack]), lineOf(showable[stack])];
    if (first > 0) answers.push({ kind, line: first, site: python[stack] });
    if (second > 0 && second !== first) answers.push({ kind, line: second, site: compiled[stack] });
    if (third > 0 && third !== first && third !== second) answers.push({ kind, line: third, site: showable[stack] });
  });
  return answers;
}
