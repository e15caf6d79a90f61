"""The truth suite, for coresample and for py-spy."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator

from .markdown import ABSENT, table
from .running import SOURCES, Bench
from .tools import PY_SPY

SUITE = SOURCES.parent / "tests/truth"
SCORE = re.compile(r"placed +([\d.]+%) +hot line +([\d.]+%) +counted +(\d+%)")
# With native frames it cannot keep up 1,000 Hz, and would be scored on a program that it has slowed many times over.
PY_SPY_OPTIONS = [
    *("--unit-us", "10000", "--wall-flag=--idle", "--profiler"),
    "py-spy record --native --subprocesses {wall} -r 100 -f raw -o {out} -- {command} || true",
]


def score(case: str, python: str, options: list[str]) -> list[str]:
    """Placed, hot line and counted."""
    command = [sys.executable, str(SUITE / "score.py"), "--python", python, *options, case]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    if found := SCORE.search(printed):
        return list(found.groups())
    print(printed, file=sys.stderr)
    return [ABSENT if printed.startswith("skip") else "failed", ABSENT, ABSENT]


def accuracy(bench: Bench) -> Iterator[str]:
    # The `embedded` case links the system's static libpython.
    pythons = {"pypy": bench.pypy, "embedded": "/usr/bin/python3"}
    scale, rows = ["--scale", str(bench.size(1, 4))], []
    for case in sorted(folder.name for folder in (SUITE / "cases").iterdir()):
        if python := pythons.get(case, bench.python):
            placed, _, counted = score(case, python, ["--engine", "perf", *scale])
            timer = [] if bench.is_quick else [score(case, python, ["--engine", "timer", *scale])[0]]
            has_peer = PY_SPY in bench.peers(python)
            peer = score(case, python, PY_SPY_OPTIONS + scale) if has_peer else [ABSENT] * 3
            rows.append([f"`{case}`", placed, counted, *timer, *peer])
    yield "### Accuracy"
    timer = [] if bench.is_quick else ["timer engine: placed"]
    yield table(["case", "coresample: placed", "counted", *timer, "py-spy: placed", "hot line", "counted"], rows)
