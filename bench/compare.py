#!/usr/bin/env python3
"""Runs coresample beside other profilers, interleaved, and prints the figures of docs/performance.md as Markdown.

Run it with a Python that has bench/requirements.txt, on an idle machine that allows perf events. It also needs gcc,
g++, gfortran and cargo. A peer that is missing is left out. A figure is the median of its rounds, with the middle half.
"""

from __future__ import annotations

import argparse
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rows import allocations, cost, scale, slowdown, truth
from rows.running import SOURCES, Bench
from rows.tools import version

ROWS = {
    row.__name__: row
    for row in (
        *(cost.pause, slowdown.slowdown, cost.waiting, allocations.allocations),
        *(scale.rate, scale.recorder, scale.losses, scale.memory, scale.new_code, scale.reading, truth.accuracy),
    )
}


def conditions(bench: Bench) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    linux = ".".join(platform.release().split(".")[:2])
    describe = "import platform as p; print(p.python_implementation(), p.python_version())"
    found = [version(python, "-c", describe) for python in (bench.python, bench.python315, bench.pypy) if python]
    if bench.with_peers:
        scalene = "import importlib.metadata as m; print('Scalene', m.version('scalene'))"
        found += [version("py-spy", "--version"), version("perf", "--version"), version(bench.python, "-c", scalene)]
    options = " --quick" * bench.is_quick + (f" --rounds {bench.rounds}" if bench.rounds else "")
    return (
        f"From `bench/compare.py{options}` on {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()} with Linux {linux},\n"
        f"at a load of {os.getloadavg()[0]:.1f} before it: {', '.join(filter(None, found))}."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="fewer rounds and shorter runs: about twenty minutes")
    parser.add_argument("--rounds", type=int, help="of `allocations`, whose figures need the most")
    parser.add_argument("--no-peers", action="store_true", help="leave the other profilers out")
    parser.add_argument("--python315", default="python3.15", help="for its own sampler; with NumPy, SciPy and Numba")
    parser.add_argument("--pypy", default="pypy3")
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    folders = [SOURCES.parent / "target/release", Path(sys.executable).parent, os.environ["PATH"]]
    os.environ["PATH"] = os.pathsep.join(map(str, folders))
    if not shutil.which("coresample"):
        parser.error("coresample is not built; run `cargo build --release`")

    # Peers are stopped by this signal, and would inherit that a shell's `&` ignores it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    status = 0
    with tempfile.TemporaryDirectory() as folder:
        python315, pypy = (found and os.path.abspath(found) for found in map(shutil.which, (args.python315, args.pypy)))
        bench = Bench(Path(folder), sys.executable, python315, pypy, args.quick, not args.no_peers, args.rounds)
        bench.prepare()
        print(conditions(bench), flush=True)
        for name in args.rows or ROWS:
            start = time.monotonic()
            try:
                for block in ROWS[name](bench):
                    print(f"\n{block}", flush=True)
            except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
                print(f"\nThe row `{name}` failed: {error}", flush=True)
                status = 1
            print(f"[{name} took {time.monotonic() - start:.0f} s]", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
