// Just enough of each language to colour its comments, strings, numbers and keywords.
import { span } from "./dom.js";

const QUOTED = String.raw`"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`;
/** Longer files and lines stay plain, so that generated code cannot stall the page. */
const LONGEST_COLOURED_FILE = 2_000_000;
const LONGEST_SHOWN_LINE = 2000;

const PYTHON_WORDS = `and as assert async await break class continue def del elif else except finally for from global
  if import in is lambda nonlocal not or pass raise return try while with yield None True False`;
const C_WORDS = `auto bool break case catch char class const constexpr continue default delete do double else enum
  extern false float for goto if inline int long namespace new nullptr operator private public return short signed
  sizeof static struct switch template this throw true try typedef typename union unsigned using virtual void volatile
  while`;
const CYTHON_WORDS = `cdef cimport cpdef ctypedef double float int long nogil struct void`;
const RUST_WORDS = `as break const else enum fn for if impl in let loop match mod mut pub return self struct trait use
  while`;
const FORTRAN_WORDS = `allocatable allocate bind call case character complex contains cycle deallocate dimension do
  else elemental end enddo endif exit function if implicit integer intent interface logical module none only parameter
  program pure real recursive result return select subroutine then type use value while`;

const PYTHON = { comment: "#.*", string: String.raw`"""[^]*?"""|'''[^]*?'''|${QUOTED}`, words: PYTHON_WORDS };
const C = { comment: String.raw`//.*|/\*[^]*?\*/`, string: QUOTED, words: C_WORDS };
const FORTRAN = { comment: "!.*", string: QUOTED, words: FORTRAN_WORDS, flags: "i" };
const LANGUAGES = [
  [/\.(pyx|pxd|pxi)$/, { ...PYTHON, words: `${PYTHON_WORDS} ${CYTHON_WORDS}` }],
  [/\.(c|cc|cpp|cxx|cu|h|hh|hpp|hxx|inc|inl|tcc)(\.src)?$|\/include\//i, C],
  [/\.rs$/, { ...C, string: String.raw`"(?:\\.|[^"\\\n])*"`, words: RUST_WORDS }],
  [/\.(f|for|f77)$/i, { ...FORTRAN, comment: "^[c*].*|!.*" }],
  [/\.f\d\d$/i, FORTRAN],
  [/\.pyw?$|^<|^[^.]*$/, PYTHON],
];

/** A file's lines, each of which can be made into coloured nodes. */
export class Listing {
  /** For each line, its tokens as [from, to, kind]. */
  #tokens = [];

  constructor({ path, text, excerpts }) {
    this.lines = text.split("\n");
    this.columns = Math.min(
      LONGEST_SHOWN_LINE,
      this.lines.reduce((most, line) => Math.max(most, line.length), 0),
    );
    const language = LANGUAGES.find(([name]) => name.test(path))?.[1];
    if (!language || text.length > LONGEST_COLOURED_FILE) return;
    // A string that a gap cuts off must not colour the next excerpt.
    for (const { start, end } of excerpts ?? [{ start: 0 }]) {
      this.#scan(this.lines.slice(start, end).join("\n"), start, language);
    }
  }

  nodes(index) {
    const whole = this.lines[index] ?? "";
    if (whole.length > LONGEST_SHOWN_LINE) return [`${whole.slice(0, LONGEST_SHOWN_LINE)}…`];
    const nodes = [];
    let column = 0;
    for (const [from, to, kind] of this.#tokens[index] ?? []) {
      nodes.push(whole.slice(column, from), span(kind, whole.slice(from, to)));
      column = to;
    }
    return [...nodes, whole.slice(column)];
  }

  #scan(text, firstLine, { comment, string, words, flags = "" }) {
    const kinds = ["comment", "string", "number", "keyword"];
    const parts = [comment, string, String.raw`\b\d[\w.]*`, String.raw`\b(?:${words.split(/\s+/).join("|")})\b`];
    let [line, lineStart] = [firstLine, 0];
    for (const match of text.matchAll(new RegExp(parts.map((part) => `(${part})`).join("|"), `gm${flags}`))) {
      const kind = kinds.find((_, group) => match[group + 1] !== undefined);
      let position = match.index;
      for (const piece of match[0].split("\n")) {
        while (position > lineStart + this.lines[line].length) lineStart += this.lines[line++].length + 1;
        (this.#tokens[line] ??= []).push([position - lineStart, position - lineStart + piece.length, kind]);
        position += piece.length + 1;
      }
    }
  }
}
