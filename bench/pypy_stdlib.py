#!/usr/bin/env python3
"""On PyPy, how much of a standard-library workload gets a Python line, and how much slower does it run?

The workload (json, re, decimal, difflib) is short, so that much of it is the JIT warming up. That is the dearest case,
since the JIT then writes its log. The slowdown is that of the program's own CPU time, in pairs of runs.

    pypy_stdlib.py [--python PYPY] [--coresample PATH] [--engine ENGINE] [--pairs N] [--rounds N]
"""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median

WORKLOAD = """
import decimal, difflib, inspect, json, random, re, sys, time

def with_json(rng):
    rows = [{"id": n, "name": "row %d" % n, "values": [rng.random() for _ in range(8)]} for n in range(800)]
    return len(json.loads(json.dumps(rows, indent=2, sort_keys=True)))

def with_re(text):
    words = re.findall(r"[A-Za-z_]\\w*", text)
    return len(words) + len(re.sub(r"def (\\w+)\\((.*?)\\)", lambda found: found[1].upper(), text))

def with_decimal(rng):
    with decimal.localcontext() as context:
        context.prec = 50
        numbers = [decimal.Decimal(rng.randrange(1, 10 ** 6)) / 997 for _ in range(150)]
        return sum(number.sqrt() + number.ln() for number in numbers)

def with_difflib(rng, text):
    old = text.splitlines()[:500]
    new = [line.replace("e", "a", 1) if rng.random() < 0.2 else line for line in old]
    return len(list(difflib.ndiff(old, new)))

rng, text = random.Random(1), inspect.getsource(difflib)
for _ in range(int(sys.argv[1])):
    with_json(rng)
    with_re(text)
    with_decimal(rng)
    with_difflib(rng, text)
print(time.process_time())
"""
PYTHON_FRAME = re.compile(r".* \((?:.*\.py|<.*>)(?P<line>:\d+)?\)|\[unknown Python function\]|\[PyPy JIT code\]")


def shares(folded: str) -> tuple[float, float]:
    """Of all time: its innermost Python frame has a line; and every Python frame has one, in a stack without gaps."""
    whole = innermost = every = 0
    for row in folded.splitlines():
        stack, _, weight = row.rpartition(" ")
        has_line = [bool(found["line"]) for found in map(PYTHON_FRAME.fullmatch, stack.split(";")) if found]
        whole += int(weight)
        innermost += int(weight) * any(has_line[-1:])
        every += int(weight) * (any(has_line) and all(has_line) and "[unwind failed]" not in stack)
    return innermost / whole, every / whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default="pypy3")
    parser.add_argument("--coresample", default="coresample")
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--rounds", type=int, default=20, help="of the workload")
    args = parser.parse_args()

    def output(*command: object) -> str:
        return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout

    with tempfile.TemporaryDirectory() as folder:
        script, recording, folded = (Path(folder) / name for name in ("work.py", "work.csprof", "work.folded"))
        script.write_text(WORKLOAD)
        program = [args.python, script, args.rounds]
        results = []
        for _ in range(args.pairs):
            seconds = float(output(*program))
            profiled = output(args.coresample, "run", "-q", "--engine", args.engine, "-o", recording, "--", *program)
            output(args.coresample, "export", recording, "--format", "folded", "-o", folded)
            results.append((seconds, float(profiled) / seconds - 1, *shares(folded.read_text())))
    alone, slowdown, innermost, every = zip(*results, strict=True)
    print(f"CPU time alone       {median(alone):.2f} s")
    print(f"slowdown             {median(slowdown):+.1%} ({min(slowdown):+.1%} to {max(slowdown):+.1%})")
    print(f"has a Python line    {median(innermost):.1%}")
    print(f"all frames have one  {median(every):.1%}")


if __name__ == "__main__":
    main()
