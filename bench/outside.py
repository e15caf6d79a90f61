#!/usr/bin/env python3
"""What the wall clock and `attach` cost, at their default rates, as a Markdown table.

One thread spins under 40 Python frames with C frames in between, alone or beside 500 that sleep. It adds up the time
for which it did not run, by the gaps between its readings of the clock, and reads the recorder's CPU time meanwhile.
It needs perf events and an otherwise idle machine.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

TOOL = Path(__file__).resolve().parents[1] / "target/release/coresample"
WAYS = ["run", "run --clock wall", "attach", "attach --clock wall"]
TARGET = """
import os, statistics, sys, threading, time

def recorder_cpu():
    return time.clock_gettime(~recorder << 3 | 2)

def window(seconds=0.1, pause=3e-6):
    last, lost = time.perf_counter(), 0
    end = last + seconds
    while last < end:
        now = time.perf_counter()
        lost += now - last if now - last > pause else 0
        last = now
    return lost / seconds

def descend(depth):
    if depth:
        return next(map(descend, [depth - 1]))
    [window() for _ in range(5)]
    cpu, start = recorder_cpu(), time.monotonic()
    lost = statistics.median(window() for _ in range(15))
    return lost, (recorder_cpu() - cpu) / (time.monotonic() - start)

for _ in range(int(sys.argv[1])):
    threading.Thread(target=time.sleep, args=[100], daemon=True).start()
print("ready", flush=True)
recorder = int(input()) or os.getppid()
print(*descend(40))
"""


def measure(way: str, sleepers: int, folder: str) -> list[float]:
    """The target's first half second is not counted, which is ample for attaching."""
    tool = [str(TOOL), *way.split(), "-qo", "out.csprof"]
    command = [*([*tool, "--"] if way.startswith("run") else []), sys.executable, "-c", TARGET, str(sleepers)]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as target:
        assert target.stdout and target.stdout.readline()
        attacher = subprocess.Popen([*tool, str(target.pid)], cwd=folder) if way.startswith("attach") else None
        printed, _ = target.communicate(f"{attacher.pid if attacher else 0}\n")
    if target.returncode or (attacher and attacher.wait()):
        sys.exit(f"`coresample {way}` failed")
    return [float(word) for word in printed.split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    results: dict[tuple[str, int], list[tuple[float, float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(rounds):
            alone, _ = measure("", 0, folder)
            for way in WAYS:
                for sleepers in 0, 500:
                    lost, cpu = measure(way, sleepers, folder)
                    results.setdefault((way, sleepers), []).append((lost - alone, cpu))

    print("| | taken from the busy thread | with 500 sleepers | the recorder's CPU | with 500 sleepers |")
    print("|---|---|---|---|---|")
    for way in WAYS:
        cells = (median(run[figure] for run in results[way, sleepers]) for figure in (0, 1) for sleepers in (0, 500))
        print(f"| `{way}` | {' | '.join(f'{cell:.1%}' for cell in cells)} |")


if __name__ == "__main__":
    main()
