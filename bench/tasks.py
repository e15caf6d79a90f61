#!/usr/bin/env python3
"""What `--clock async` costs beside `--clock wall`, with many tasks that wait, as a Markdown table.

One task spins, and gives way to the loop every millisecond. It adds up the time for which it did not run, by the gaps
between its readings of the clock, and reads the recorder's CPU time meanwhile. The others wait in `sleep`, under one
`gather`. The first figure needs an otherwise idle machine. The second leaves out the steps in which the task had to
wait for a CPU, and so holds on a busy one too.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

TOOL = Path(__file__).resolve().parents[1] / "target/release/coresample"
CLOCKS = ["wall", "async"]
TARGET = """
import asyncio, os, statistics, sys, time

def recorder_cpu():
    return time.clock_gettime(~os.getppid() << 3 | 2)

def queued(statistics=os.open("/proc/thread-self/schedstat", os.O_RDONLY)):
    return int(os.pread(statistics, 100, 0).split()[1]) / 1e9

async def window(steps=100, seconds=0.001, pause=3e-6):
    shares = []
    for _ in range(steps):
        await asyncio.sleep(0)
        lost, before = 0, queued()
        start = last = time.perf_counter()
        while last < start + seconds:
            now = time.perf_counter()
            lost += now - last if now - last > pause else 0
            last = now
        shares.append((lost, last - start, queued() > before))
    undisturbed = [share for share in shares if not share[2]] or shares
    return [sum(share[0] for share in some) / sum(share[1] for share in some) for some in (shares, undisturbed)]

async def connection():
    await asyncio.sleep(1000)

async def serve():
    await asyncio.gather(*[connection() for _ in range(int(sys.argv[1]))])

async def main():
    server = asyncio.ensure_future(serve())
    [await window() for _ in range(5)]
    cpu, start = recorder_cpu(), time.monotonic()
    lost = map(statistics.median, zip(*[await window() for _ in range(50)]))
    print(*lost, (recorder_cpu() - cpu) / (time.monotonic() - start))
    server.cancel()

asyncio.run(main())
"""


def measure(prefix: list[str], python: str, tasks: int, folder: str) -> list[float]:
    """The target's first half second is not counted."""
    command = [*prefix, python, "-c", TARGET, str(tasks)]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--tool", type=Path, default=TOOL)
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    tool = str(options.tool.resolve())
    results: dict[str, list[tuple[float, float, float]]] = {clock: [] for clock in CLOCKS}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(options.rounds):
            alone, alone_on_cpu, _ = measure([], options.python, options.tasks, folder)
            for clock in CLOCKS:
                prefix = [tool, "run", "--rate=1000", f"--clock={clock}", "-qo", "out.csprof", "--"]
                lost, lost_on_cpu, cpu = measure(prefix, options.python, options.tasks, folder)
                results[clock].append((lost - alone, lost_on_cpu - alone_on_cpu, cpu))

    print(f"| {options.tasks:,} tasks | taken from the busy task | while it had a CPU | the recorder's CPU |")
    print("|---|---|---|---|")
    for clock, runs in results.items():
        print(f"| `run --clock {clock}` | {' | '.join(f'{median(figures):.1%}' for figures in zip(*runs))} |")


if __name__ == "__main__":
    main()
