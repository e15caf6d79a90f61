"""The programs that compare.py profiles. Each times itself, imports included, and leaves `result.json`.

workloads.py NAME [SECONDS]     once, or again and again until it has used that much CPU time
"""

from __future__ import annotations

import json
import resource
import sys
import time
from collections.abc import Callable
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


def objects() -> None:
    for _ in range(6):
        rows = [{"id": n, "name": f"row {n}", "pair": (n, n / 7)} for n in range(60_000)]
        json.loads(json.dumps(rows))


def temporaries() -> None:
    import numpy

    values = numpy.ones(50_000)
    for _ in range(30_000):
        values + 1.0


def frames() -> None:
    import numpy
    import pandas

    random = numpy.random.default_rng(1)
    left = pandas.DataFrame({"key": random.integers(0, 200_000, 600_000), "x": random.random(600_000)})
    right = pandas.DataFrame({"key": numpy.arange(200_000), "y": random.random(200_000)})
    left.merge(right, on="key").sort_values("x").head(150_000).to_csv()


def relax(grid: Any, sweeps: int) -> None:
    for _ in range(sweeps):
        for i in range(1, grid.shape[0] - 1):
            for j in range(1, grid.shape[1] - 1):
                grid[i, j] = (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1]) / 4


def kernel() -> None:
    import numba
    import numpy

    numba.njit(relax)(numpy.ones((200, 200)), 1000)


def descend(depth: int) -> int:
    return descend(depth - 1) if depth else spin(50_000)


def recursion() -> None:
    sys.setrecursionlimit(10_000)
    for _ in range(120):
        descend(3000)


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


def busy_threads() -> None:
    import threading
    import zlib

    def work() -> None:
        all_alive.wait()
        zlib.compress(data)

    data, all_alive = json.dumps(list(range(300_000))).encode(), threading.Barrier(256)
    workers = [threading.Thread(target=work) for _ in range(all_alive.parties)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def short_pythons() -> None:
    import subprocess

    for _ in range(300):
        subprocess.run([sys.executable, "-S", "-c", "pass"], check=True)


def short_programs() -> None:
    import subprocess

    for _ in range(3000):
        subprocess.run("/bin/true", check=True)


def large_library() -> None:
    import ctypes

    ctypes.CDLL("./large.so").run_units(ctypes.c_long(10), ctypes.c_long(5000))


def run(work: Callable[[], object], seconds: float) -> None:
    start, start_cpu = time.monotonic(), time.process_time()
    work()
    while time.process_time() < seconds:
        work()
    end, own_cpu = time.monotonic(), time.process_time() - start_cpu
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    with open("/proc/self/status") as status:
        peak_kib = int(status.read().split("VmHWM:")[1].split()[0])
    user, system = sum(usage.ru_utime for usage in usages), sum(usage.ru_stime for usage in usages)
    with open("result.json", "w") as out:
        json.dump(dict(start=start, end=end, user=user, system=system, peak_kib=peak_kib, own_cpu=own_cpu), out)


if __name__ == "__main__":
    run(globals()[sys.argv[1]], float(sys.argv[2]) if sys.argv[2:] else 0)
