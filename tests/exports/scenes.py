"""The recordings that the tests export."""

from __future__ import annotations

import random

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
    sketch.sample(sketch.stack([Function("[lost]", "Other").at()]), 40 * MS, activity="Lost")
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


def in_main(name: str, line: int) -> Function:
    return Function(name, file="/project/main.py", line=line)


def waiting() -> Sketch:
    """In wall time: a main thread that works for 200 ms and sleeps for 800, beside six idle helpers."""
    names = [*(f"blas-{number}" for number in range(6)), "MainThread"]
    sketch = Sketch(clock="Wall", thread_names=names, sources={"/project/main.py": MAIN_SOURCE})
    main = in_main("main", 9)
    sketch.spend(100, main.at(10), thread=6)
    sketch.wait(800, "[sleep]", main.at(11), thread=6)
    sketch.spend(100, main.at(12), thread=6)
    for helper in range(6):
        sketch.wait(1000, "[lock]", Function("blas_server", "Native", module="/lib/libblas.so").at(), thread=helper)
    return sketch


def libraries() -> Sketch:
    """The user's code between a launcher's frames and a library's, whose file is large."""
    home = "/venv/lib/python3.12/site-packages/tables"
    sketch = Sketch(sources={"/project/main.py": MAIN_SOURCE})
    chance = random.Random(1)
    lines = (b"library_%d = '%s'" % (line, chance.randbytes(40).hex().encode()) for line in range(1, 30_001))
    sketch.sources[f"{home}/core.py"] = b"\n".join(lines)
    launch, apply, dispatch, convert = (
        Function(name, file=f"{home}/core.py", line=line)
        for name, line in [("launch", 10), ("apply", 1000), ("dispatch", 2000), ("convert", 20_000)]
    )
    main, callback = in_main("main", 9), in_main("callback", 49)
    above = [launch.at(11), main.at(10), apply.at(1001), dispatch.at(2001)]
    sketch.spend(600, *above, convert.at(20_001))
    sketch.spend(300, *above, callback.at(50))
    sketch.spend(100, launch.at(11), main.at(12))
    return sketch


def service() -> Sketch:
    """300 tasks that each await for 10 ms, and the thread of their loop, which runs for 40 ms and waits for 60."""
    names = ["MainThread", *(f"Task-{number}" for number in range(300))]
    sketch = Sketch(clock="Async", thread_names=names, tasks=range(1, 301), sources={"/project/main.py": MAIN_SOURCE})
    sketch.spend(40, in_main("serve", 9).at(10))
    sketch.wait(60, "[i/o]", in_main("serve", 9).at(10))
    for task in sketch.tasks:
        sketch.wait(10, "[await]", in_main("handle", 19).at(20), thread=task)
    return sketch


def ranks() -> Sketch:
    """200 ranks, of which number 150 has the most to do."""
    sketch = Sketch(thread_names=["MainThread"] * 200, ranks=range(200))
    for rank in sketch.ranks:
        sketch.spend(40 if rank == 150 else 4, in_main("main", 9).at(10), thread=rank)
    return sketch


def compiled() -> Sketch:
    """Line 3 of a C function divides for 300 ms and adds for 100, and line 4 returns for 100."""
    kernel = Function("kernel", "Native", "/project/kernel.c", 2, "/project/kernel.so")
    sketch = Sketch(sources={"/project/main.py": MAIN_SOURCE, "/project/kernel.c": KERNEL_SOURCE})
    sketch.machine_code[kernel] = (0x1000, bytes.fromhex("f20f5ec1 f20f58c2 c3"), {3: 0, 4: 8})
    for milliseconds, line, address in [(300, 3, 0x1003), (100, 3, 0x1007), (100, 4, 0x1008)]:
        sketch.spend(milliseconds, in_main("main", 9).at(10), kernel.at(line), address=address)
    return sketch


def thicket() -> Sketch:
    """A small recording with 100,000 wide boxes that have long names."""
    sketch = Sketch()
    filler = Function("filler<" + "&" * 3000 + ">").at()
    for number in range(100):
        sketch.spend(2, Function(f"root_{number}").at(), *[filler] * 1000)
    return sketch


def version(source: list[str], times: dict[str, int], name: str) -> Sketch:
    """A program in which `main` calls a function on each line that ends in `()`, for so many milliseconds."""
    path = f"/project/{name}"
    sketch = Sketch(command=["python", name], sources={path: "\n".join(source).encode()})
    for callee, milliseconds in times.items():
        line = source.index(f"def {callee}():") + 1
        call = Function("main", file=path, line=source.index("def main():") + 1).at(source.index(f"    {callee}()") + 1)
        sketch.spend(milliseconds, call, Function(callee, file=path, line=line).at(line + 1))
    return sketch


def before() -> Sketch:
    source = ["def parse():", "    slow_way", "def check():", "    '<b>same</b>'", "def tidy():", "    dropped"]
    calls = ["def main():", "    parse()", "    check()", "    tidy()"]
    return version([*source, *calls], {"parse": 200, "check": 500, "tidy": 100}, "before.py")


def after() -> Sketch:
    """`parse` is slower, `check` is the same within the noise, `tidy` is gone, and every line has moved."""
    source = ["import os", "", "def parse():", "    slower_way", "def check():", "    '<b>same</b>'"]
    return version([*source, "def main():", "    parse()", "    check()"], {"parse": 800, "check": 510}, "after.py")


def split() -> Sketch:
    """The compiler has split `l_mod` in two, and has inlined `walk` into itself, where it does recurse."""
    sketch = Sketch()
    l_mod, walk = (Function(name, "Native", "/project/a.c", 10, "/project/a.so") for name in ["l_mod", "walk"])
    sketch.spend(10, in_main("main", 9).at(10), l_mod.at(10), l_mod.at(14, inlined=True))
    sketch.spend(10, in_main("main", 9).at(10), walk.at(12), walk.at(14, inlined=True))
    return sketch
