"""The programs that compare.py profiles. Each times itself, imports included, and leaves `result.json`.

workloads.py NAME [SECONDS]     once, or again and again until it has used that much CPU time
"""

from __future__ import annotations

import json
import os
import resource
import sys
import time
from typing import Any

THREADS = 500


def spin(rounds: int) -> int:
    total = 0
    for number in range(rounds):
        total += number * number % 7
    return total


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def nothing() -> None:
    pass


def calls() -> None:
    fibonacci(32)


def nested(depth: int = 40) -> int:
    """The stack of pause.py: Python frames with C frames in between."""
    return next(map(nested, [depth - 1])) if depth else spin(4_000_000)


def small_arrays() -> None:
    import numpy

    a, b = numpy.arange(16.0), numpy.ones(16)
    for _ in range(100_000):
        (a * b + a).sum()


def kernel() -> None:
    import numba
    import numpy

    def relax(grid: Any, sweeps: int) -> None:
        for _ in range(sweeps):
            for i in range(1, grid.shape[0] - 1):
                for j in range(1, grid.shape[1] - 1):
                    grid[i, j] = (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1]) / 4

    numba.njit(relax)(numpy.ones((200, 200)), 1000)


def recursion() -> None:
    def descend(depth: int) -> int:
        return descend(depth - 1) if depth else spin(50_000)

    sys.setrecursionlimit(10_000)
    for _ in range(120):
        descend(3000)


def imports() -> None:
    __import__("scipy.stats")


def threads() -> None:
    import threading

    def work() -> None:
        all_alive.wait()
        spin(20_000)
        all_alive.wait()

    all_alive = threading.Barrier(THREADS)
    workers = [threading.Thread(target=work) for _ in range(THREADS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def pool() -> None:
    import multiprocessing

    with multiprocessing.get_context("fork").Pool(2) as workers:
        workers.map(spin, [250_000] * 48, chunksize=1)
        workers.close()
        workers.join()


def library() -> None:
    """Standard-library work with many different stacks. On PyPy, most of it is the JIT warming up."""
    import decimal
    import difflib
    import inspect
    import re

    text = inspect.getsource(difflib)
    lines = text.splitlines()[:300]
    for _ in range(8):
        json.loads(json.dumps([{"id": n, "values": [n / 7] * 8} for n in range(800)], indent=2, sort_keys=True))
        re.sub(r"def (\w+)\((.*?)\)", lambda found: found[1].upper(), text)
        sum((decimal.Decimal(n) / 997).ln() for n in range(1, 100))
        list(difflib.ndiff(lines, [line.replace("e", "a", n % 5 == 0) for n, line in enumerate(lines)]))


def science() -> None:
    import numpy
    from scipy import fft, linalg, optimize

    matrix = numpy.random.default_rng(1).random((500, 500))
    linalg.svd(fft.fft2(matrix).real)
    optimize.minimize(optimize.rosen, numpy.zeros(40))
    kernel()


def busy_cores() -> None:
    import threading
    import zlib

    data = json.dumps(list(range(300_000))).encode()
    workers = [threading.Thread(target=zlib.compress, args=(data * 3,)) for _ in os.sched_getaffinity(0)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def large_library() -> None:
    import ctypes

    ctypes.CDLL("./large.so").run_units(ctypes.c_long(10), ctypes.c_long(5000))


def main() -> None:
    work, seconds = globals()[sys.argv[1]], float(sys.argv[2]) if sys.argv[2:] else 0
    start = time.monotonic()
    work()
    while time.process_time() < seconds:
        work()
    end = time.monotonic()
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    with open("/proc/self/status") as status:
        peak_kib = int(status.read().split("VmHWM:")[1].split()[0])
    user, system = sum(usage.ru_utime for usage in usages), sum(usage.ru_stime for usage in usages)
    with open("result.json", "w") as out:
        json.dump({"start": start, "end": end, "user": user, "system": system, "peak_kib": peak_kib}, out)


if __name__ == "__main__":
    main()
