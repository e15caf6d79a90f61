// What a search finds: functions, lines, and the lanes of the timeline.
import { costs } from "./costs.js";
import { files, frames, functions, kinds, regions, tracks } from "./profile.js";
import { innermost, wholeTree } from "./tree.js";

export const found = {
  /** For each function, whether it is found. Null without a search, and for one that finds only lanes. */
  functions: null,
  /** For each frame, whether it is found. */
  frames: null,
  /** Tells whether a lane of some name is found. Null if none is. */
  isLane: null,
  /** The search names a line. */
  isByLine: false,
};

let foundAbove = null;

/** Words must all be found in the name or the place. Between slashes is a regular expression. */
export function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const pattern = asPattern(query);
  const [, file, line] = (!pattern && words.map((word) => /^(.+):(\d+)$/.exec(word)).find(Boolean)) || [];
  const others = words.filter((word) => word !== `${file}:${line}`);
  const matches = (name, home = "") => {
    if (pattern) return pattern.test(name) || pattern.test(home);
    return others.every((word) => hasWord(name.toLowerCase(), home.toLowerCase(), word));
  };
  const isInLine = (frame) =>
    frames.line[frame] === Number(line) && files[frames.file[frame]]?.path.toLowerCase().endsWith(file);
  const isDefinedThere = (id) => functions[id].home.toLowerCase().endsWith(`${file}:${line}`);

  const byName = functions.map(({ name, home }) => matches(name, home));
  found.isByLine = line !== undefined;
  found.frames = frames.function.map((id, frame) => byName[id] && (!line || isInLine(frame) || isDefinedThere(id)));
  found.functions = functions.map(() => false);
  found.frames.forEach((isFound, frame) => (found.functions[frames.function[frame]] ||= isFound === 1));
  const names = [...regions, ...tracks.flatMap(({ name, process }) => [name, process])];
  found.isLane = others.length > 0 && !line && names.some((name) => matches(name)) ? matches : null;
  if (words.length === 0 || (found.isLane && !found.functions.includes(true))) found.functions = found.frames = null;
  foundAbove = found.frames && innermost((frame) => found.frames[frame], wholeTree);
}

/** The weight of the stacks that have a match, be it folded away or not. */
export function matchedValue() {
  return costs.kinds.reduce((sum, value, kind) => (foundAbove[kinds.stack[kind]] < 0 ? sum : sum + value), 0);
}

function asPattern(query) {
  try {
    return /^\/.+\/$/.test(query) ? new RegExp(query.slice(1, -1), "i") : null;
  } catch {
    // Not a pattern yet: look for it as it stands.
    return null;
  }
}

/** `json.dumps` is `dumps` in `json/__init__.py`. */
function hasWord(name, home, word) {
  const isAnywhere = (part) => name.includes(part) || home.includes(part);
  if (isAnywhere(word)) return true;
  const parts = word.split(".");
  return parts.length > 1 && name.split(/\.|::/).at(-1).startsWith(parts.pop()) && parts.every(isAnywhere);
}
