"""Does the same work in short windows, with and without a profiler by turns, and leaves their times in `windows.json`.

windows.py WORKLOAD PAIRS WINDOW_SECONDS SETTLE_SECONDS [SWITCH]

Before each window it writes 1 or 0 to the pipe `switch`, and waits for a byte from `switched`. SWITCH names what it
must do itself as well.
"""

from __future__ import annotations

import ctypes
import json
import os
import platform
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import workloads

Step = Callable[[], object]

LIBC = ctypes.CDLL(None)
PR_TASK_PERF_EVENTS_DISABLE, PR_SET_PTRACER = 31, 0x59616D61
RT_SIGPROCMASK = {"x86_64": 14, "aarch64": 135}
WARM_UP_SECONDS = 1


def calls() -> Step:
    return lambda: workloads.fibonacci(21)


def small_arrays() -> Step:
    import numpy

    a, b = numpy.arange(16.0), numpy.ones(16)
    return lambda: [(a * b + a).sum() for _ in range(500)]


def kernel() -> Step:
    import numba
    import numpy

    relax, grid = numba.njit(workloads.relax), numpy.ones((200, 200))
    return lambda: relax(grid, 10)


def recursion() -> Step:
    sys.setrecursionlimit(10_000)
    return lambda: workloads.descend(3000)


def library() -> Step:
    import difflib
    import inspect
    import textwrap

    text = inspect.getsource(textwrap)
    lines, rows = text.splitlines()[:60], [{"id": n, "values": [n / 7] * 8} for n in range(60)]

    def step() -> None:
        json.loads(json.dumps(rows, indent=2, sort_keys=True))
        compile(text, "textwrap", "exec")
        list(difflib.ndiff(lines, [line.replace("e", "a", n % 5 == 0) for n, line in enumerate(lines)]))

    return step


def switch_own_events(is_on: bool) -> None:
    LIBC.prctl(PR_TASK_PERF_EVENTS_DISABLE + is_on, 0, 0, 0, 0)


def switch_signal(is_on: bool) -> None:
    """A paused agent still takes the tick's signal. The raw call keeps that away, and the agent from noticing."""
    mask = ctypes.c_uint64(1 << signal.SIGURG - 1)
    how = signal.SIG_UNBLOCK if is_on else signal.SIG_BLOCK
    LIBC.syscall(RT_SIGPROCMASK[platform.machine()], int(how), ctypes.byref(mask), None, 8)


def switch_scalene(is_on: bool) -> None:
    profiler: Any = __import__("scalene").scalene_profiler
    (profiler.start if is_on else profiler.stop)()


def repeat(step: Step, seconds: float) -> int:
    end, steps = time.monotonic() + seconds, 0
    while not steps or time.monotonic() < end:
        step()
        steps += 1
    return steps


def main() -> None:
    name, pairs, window, settle, *own = sys.argv[1:]
    LIBC.prctl(PR_SET_PTRACER, ctypes.c_ulong(int(os.environ["WINDOWS_DRIVER"])), 0, 0, 0)
    with open("switch", "wb", 0) as switch, open("switched", "rb", 0) as switched:
        switch.write(os.getpid().to_bytes(4, "little"))
        step = globals()[name]()
        repeat(step, WARM_UP_SECONDS)
        steps, was_on, on_seconds = repeat(step, float(window)), False, 0.0
        times: dict[bool, list[float]] = {False: [], True: []}
        # Off, on, on, off: a steady drift cancels.
        for is_on in [False, True, True, False] * (int(pairs) // 2):
            if is_on != was_on or not times[False]:
                switch.write(bytes([is_on]))
                switched.read(1)
                for it in own:
                    globals()[f"switch_{it}"](is_on)
            settling = time.monotonic()
            repeat(step, float(settle) if is_on != was_on else 0)
            start, was_on = time.monotonic(), is_on
            for _ in range(steps):
                step()
            times[is_on].append(time.monotonic() - start)
            on_seconds += is_on * (time.monotonic() - settling)
    with open("windows.json", "w") as out:
        json.dump({"off": times[False], "on": times[True], "on_seconds": on_seconds}, out)


if __name__ == "__main__":
    main()
