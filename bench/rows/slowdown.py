"""How much slower a program runs, from windows with and without sampling inside one process."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from .markdown import ABSENT, table
from .running import Bench
from .tools import PERF, PY_SPY, SCALENE, STANDARD, Tool, count_folded, count_scalene, report

WORKLOADS = {
    "calls": "call-heavy Python",
    "small_arrays": "small NumPy arrays",
    "kernel": "a Numba loop",
    "recursion": "3,000-deep recursion",
    "library": "mixed standard-library work",
}
# This share of the pairs is left out at either end: the host has taken the CPU away in one of their windows.
TRIMMED = 0.2


@dataclass(frozen=True)
class Contender:
    name: str
    # A shell command that runs `{program}`.
    start: str
    count: Callable[[Path], int] | None = None
    # What the program switches itself.
    own_switch: str = ""
    is_steered: bool = False
    # A shell command that samples `{pid}` until it is interrupted. It runs anew for each pair of windows.
    attach: str = ""
    peer: Tool | None = None


def ours(name: str, options: str) -> Contender:
    start = f"coresample run -q --paused {options} -o out/a -- {{python}} {{program}}"
    return Contender(name, start, lambda out: report(out)["samples"], "signal", is_steered=True)


def count_perf(out: Path) -> int:
    scripts = (["perf", "script", "-F", "tid", "-G", "-i", str(file)] for file in out.iterdir())
    return sum(len(subprocess.run(script, capture_output=True).stdout.split()) for script in scripts)


PLAIN = "{python} {program}"
CONTENDERS = [
    # A start raises the default rate again, so the rate at which that settles is asked for by number.
    ours("coresample, settled", "--rate 100"),
    ours("coresample, dense", "--rate 1000"),
    Contender("empty handler", f"EMPTY_HANDLER_RATE=1000 LD_PRELOAD=$PWD/empty_handler.so {PLAIN}", None, "own_events"),
    Contender("py-spy", PLAIN, count_folded, attach="py-spy record --native -f raw -o {out} -p {pid}", peer=PY_SPY),
    Contender(
        "perf",
        PLAIN,
        count_perf,
        attach="perf record -q -N -e cpu-clock:u --call-graph dwarf -o {out} -p {pid}",
        peer=PERF,
    ),
    Contender(
        "Scalene", "{python} -m scalene run --off -o out/a.json {program}", count_scalene, "scalene", peer=SCALENE
    ),
    Contender(
        "3.15's sampler",
        PLAIN,
        count_folded,
        attach="{python} -m profiling.sampling attach --native --collapsed -o {out} {pid}",
        peer=STANDARD,
    ),
]


def serve(bench: Bench, contender: Contender, python: str) -> None:
    """Switches the profiler whenever the program asks, until that closes its pipe."""
    attached: subprocess.Popen[bytes] | None = None
    with (bench.folder / "switch").open("rb", 0) as switch, (bench.folder / "switched").open("wb", 0) as switched:
        pid = int.from_bytes(switch.read(4), "little")
        while True:
            wish = switch.read(1)
            if attached:
                attached.send_signal(signal.SIGINT)
                attached.wait()
                attached = None
            if not wish:
                return
            if contender.is_steered:
                subprocess.run(["coresample", "ctl", str(pid), "start" if wish[0] else "stop"], capture_output=True)
            if contender.attach and wish[0]:
                command = contender.attach.format(python=python, pid=pid, out=f"out/{len(os.listdir(bench.out))}")
                quiet = subprocess.DEVNULL
                attached = subprocess.Popen(shlex.split(command), cwd=bench.folder, stdout=quiet, stderr=quiet)
            switched.write(b".")


def measure(bench: Bench, contender: Contender, python: str, workload: str) -> str:
    bench.clear()
    for pipe in (bench.folder / name for name in ("switch", "switched")):
        pipe.unlink(missing_ok=True)
        os.mkfifo(pipe)
    # A peer takes a while to attach, and its cost is large enough for fewer pairs.
    pairs, window, settle = (bench.size(4, 20), 0.25, 0.8) if contender.peer else (bench.size(160, 600), 0.025, 0.005)
    separator = "---" if contender.peer is SCALENE else ""
    program = f"windows.py {separator} {workload} {pairs} {window} {settle} {contender.own_switch}"
    # The shell opens the pipes too, so that a program which fails to start does not leave us waiting.
    start = contender.start.format(python=shlex.quote(python), program=program)
    command = f"exec 8>switch 9<switched; {start} 8>&- 9<&-; exit"
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "WINDOWS_DRIVER": str(os.getpid())}
    with (bench.folder / "log").open("w") as log:
        child = subprocess.Popen(command, shell=True, cwd=bench.folder, env=environment, stdout=log, stderr=log)
    serve(bench, contender, python)
    if child.wait():
        print(f"`{command}` failed: {(bench.folder / 'log').read_text(errors='replace')[-300:]}", file=sys.stderr)
        return ABSENT
    found = json.loads((bench.folder / "windows.json").read_text())
    slower, margin = trimmed_mean([on / off - 1 for on, off in zip(found["on"], found["off"])])
    rate = f" at {contender.count(bench.out) / found['on_seconds']:,.0f} Hz" if contender.count else ""
    return f"{slower:.1%} ±{100 * margin:.1f}{rate}"


def trimmed_mean(values: list[float]) -> tuple[float, float]:
    """With its margin of error at 95%, from the winsorized variance."""
    ordered, cut = sorted(values), int(TRIMMED * len(values))
    kept = ordered[cut : len(ordered) - cut]
    spread = stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    return fmean(kept), 1.96 * spread * len(values) ** 0.5 / len(kept)


def slowdown(bench: Bench) -> Iterator[str]:
    def row(title: str, workload: str, python: str) -> list[str]:
        peers = bench.peers(python)
        pythons = ((it, peers.get(it.peer) if it.peer else python) for it in CONTENDERS)
        return [title, *(measure(bench, it, its, workload) if its else ABSENT for it, its in pythons)]

    rows = [row(title, workload, bench.python) for workload, title in WORKLOADS.items()]
    rows += [row("the same on PyPy", "library", bench.pypy)] if bench.pypy else []
    yield "### Slowdown"
    yield table(["", *(contender.name for contender in CONTENDERS)], rows)
