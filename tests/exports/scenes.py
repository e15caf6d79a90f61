"""The recordings that the tests export."""

from __future__ import annotations

from .sketch import MS, Function, Sketch

MAIN_SOURCE = b"\n".join(b"statement_%d = 'text'  # comment" % line for line in range(1, 201))
KERNEL_SOURCE = b"\n".join(b"int c_line_%d;" % line for line in range(1, 11))

#: Self and total milliseconds in `mixed`, apart from its two lambdas.
MIXED_TIMES = {
    "main": (0, 1560),
    "solve": (200, 900),
    "sweep": (0, 700),
    "step": (600, 600),
    "[kernel]": (100, 100),
    "even": (400, 700),
    "odd": (100, 700),
    "norm": (200, 200),
    "worker": (0, 300),
    "ddot": (300, 300),
    "[lost]": (40, 40),
}
MIXED_TOTAL = 2000

HOSTILE_NAMES = [
    "</script><script>window.hacked=1</script>",
    "<!--<script>]]>&amp;",
    "<img src=x onerror='window.hacked=1'>",
    'say "a;b" \\N (1) {x|y}',
    "two\nlines",
    "\x1b[31mred",
    "snake_\U0001f40d_\u03c3",
]
#: As formats that are read by line, or drawn, show them.
SHOWN_NAMES = [name.replace("\n", "\\n").replace("\x1b", "\\x1b") for name in HOSTILE_NAMES]
HOSTILE_SOURCE = b"x = '</script><b>bold</b>'\r\ny = '\xff \x1b[0m'\r\n"


def mixed(directory: str = "/project") -> Sketch:
    """Two threads and four layers, with inlining, mutual recursion, lost time and two functions of one name."""
    script, kernel = f"{directory}/main.py", f"{directory}/kernel.c"
    sketch = Sketch(
        directory=directory,
        thread_names=["MainThread", "loader"],
        sources={script: MAIN_SOURCE, kernel: KERNEL_SOURCE},
        notes=["A note from the recorder."],
        regions=[("solving", 1 * MS, 900 * MS)],
    )
    main, outer, inner, solve, even, odd, worker = (
        Function(name, file=script, line=line)
        for name, line in [
            *[("main", 9), ("<lambda>", 14), ("<lambda>", 15), ("solve", 20)],
            *[("even", 29), ("odd", 33), ("worker", 149)],
        ]
    )
    step = Function("step", "Native", kernel, 2, "/lib/kernel.so")
    sweep = Function("sweep", "Native", kernel, 6, "/lib/kernel.so")
    norm = Function("norm", "Cython", f"{directory}/gone.pyx", 4, "/lib/gone.so")
    ddot = Function("ddot", "Native", module="/lib/libblas.so")

    sketch.spend(600, main.at(10), solve.at(21), sweep.at(7), step.at(3, inlined=True))
    sketch.spend(100, main.at(10), solve.at(21), sweep.at(8), Function("[kernel]", "Kernel").at())
    sketch.spend(200, main.at(10), solve.at(22))
    sketch.spend(400, main.at(11), *[even.at(31), odd.at(35)] * 3, even.at(30))
    sketch.spend(200, main.at(11), even.at(31), odd.at(36), norm.at(5))
    sketch.spend(60, main.at(12), outer.at(14), inner.at(15))
    sketch.sample(sketch.stack([Function("[lost]", "Other").at()]), 40 * MS, lost=True)
    sketch.spend(100, even.at(31), odd.at(34), thread=1)
    sketch.spend(300, worker.at(150), ddot.at(), thread=1)
    return sketch


def hostile() -> Sketch:
    """The nth name has n times 10 ms of its own, and everything else that can hold text is as bad."""
    everything = " ".join(HOSTILE_NAMES)
    path = f"/project/\\xff\uffff{everything}.py"
    sketch = Sketch(command=["python", everything], thread_names=[everything], notes=[everything])
    sketch.sources[path] = HOSTILE_SOURCE
    sketch.regions = [(everything, MS, 9 * MS)]
    for number, name in enumerate(HOSTILE_NAMES, 1):
        sketch.spend(10 * number, Function(name, file=path, line=1, module=path).at(2))
    return sketch


def deep() -> Sketch:
    sketch = Sketch()
    ping, pong = Function("ping").at(), Function("pong").at()
    sketch.spend(10, *[ping, pong] * 25_000, Function("bottom").at())
    return sketch


def wide() -> Sketch:
    """Too many functions to draw. `shared` is hot, but each path to it is light."""
    sketch = Sketch()
    main, shared = Function("main").at(), Function("shared").at()
    for number in range(500):
        sketch.spend(2, main, Function(f"caller_{number}").at(), shared)
    for number in range(80):
        sketch.spend(20 + 2 * (number % 7), main, Function(f"group_{number % 9}").at(), Function(f"leaf_{number}").at())
    return sketch


def empty() -> Sketch:
    return Sketch()


def oversized() -> Sketch:
    """More stack nodes than the viewer holds, nearly all of them in rare stacks."""
    sketch = Sketch()
    main, filler, leaf = Function("main").at(), Function("filler").at(), Function("leaf").at()
    sketch.spend(980, main, Function("hot").at())
    for number in range(10):
        sketch.spend(2, main, Function(f"rare_{number}").at(), *[filler] * 41_000, leaf)
    return sketch
