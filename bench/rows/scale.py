"""How coresample holds up at high rates, over long runs, and with large inputs."""

from __future__ import annotations

import contextlib
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from workloads import THREADS

from .markdown import spread, table
from .running import SOURCES, Bench
from .tools import BARE, DEFAULT, PERF, PERF_ENGINE, TIMER_ENGINE, report

LARGE_DWARF_BYTES = 500_000_000


@dataclass(frozen=True)
class Look:
    time: float
    cpu_by_thread: dict[str, float]
    heap_mib: float
    peak_mib: float


@dataclass
class Recorder:
    """Looks at the recorder, which is the child of the process that the user starts."""

    looks: list[Look] = field(default_factory=list)

    def __call__(self, waiter: int) -> None:
        with contextlib.suppress(OSError, IndexError):
            folder = Path("/proc", Path(f"/proc/{waiter}/task/{waiter}/children").read_text().split()[0])
            cpu = {task.name: int((task / "schedstat").read_text().split()[0]) / 1e9 for task in folder.glob("task/*")}
            status = (folder / "status").read_text()
            heap, peak = (int(status.split(name)[1].split()[0]) / 1024 for name in ("RssAnon:", "VmHWM:"))
            self.looks.append(Look(time.monotonic(), cpu, heap, peak))

    def cpu(self, start: float, end: float) -> tuple[float, list[float]]:
        """The time between its first and last look in that span, and each thread's CPU time in it."""
        first, *_, last = (look for look in self.looks if start < look.time < end)
        used = [seconds - first.cpu_by_thread.get(tid, 0) for tid, seconds in last.cpu_by_thread.items()]
        return last.time - first.time, used

    def memory(self) -> list[str]:
        return [f"{max(look.heap_mib for look in self.looks):.0f} MiB", f"{self.looks[-1].peak_mib:.0f} MiB"]


def rate(bench: Bench) -> Iterator[str]:
    rows = []
    for tool, asked in (PERF_ENGINE, 100), (PERF_ENGINE, 1000), (PERF_ENGINE, 10_000), (TIMER_ENGINE, 1000):
        rates, lost = [], []
        for _ in range(bench.size(2, 7)):
            run = bench.run(tool, "calls 1.5", rate=asked)
            found = report(bench.out)
            rates.append(found["samples"] / (run.user + run.system))
            lost.append(found["quality"]["lost"])
        rows.append([tool.name, f"{asked:,}", spread(rates, ",.0f"), spread(lost, ".1%")])
    yield "### Rate"
    yield table(["", "asked", "samples a CPU second, by the program's own clock", "lost"], rows)


def recorder(bench: Bench) -> Iterator[str]:
    rows = []
    for workload, title, asked in [
        ("nested", "40 Python frames with C frames in between", 1000),
        ("library", "mixed standard-library work", 1000),
        ("recursion", "3,000-deep recursion", 1000),
        ("library", "mixed standard-library work", 20_000),
    ]:
        costs, capacities, lost = [], [], []
        for _ in range(bench.size(1, 5)):
            watch = Recorder()
            run = bench.run(PERF_ENGINE, f"{workload} {bench.size(4, 10)}", rate=asked, watch=watch)
            seconds, used = watch.cpu(run.end - run.seconds / 2, run.end)
            found = report(bench.out)
            samples = found["samples"] * seconds / run.seconds
            costs.append(1e6 * sum(used) / samples)
            capacities.append(round(samples / max(used), -3))
            lost.append(found["quality"]["lost"])
        rows.append([title, f"{asked:,}", spread(costs, ".1f", " µs"), spread(capacities, ",.0f"), spread(lost, ".1%")])
    yield "### The recorder\n\nIn the second half of a run:"
    yield table(["", "rate", "CPU a sample", "samples a CPU second of its busiest thread", "lost"], rows)
    run = bench.run(DEFAULT, f"library {bench.size(40, 120)}", watch=(watch := Recorder()))
    seconds, used = watch.cpu(run.end - run.seconds / 2, run.end)
    yield f"With default options, it takes {sum(used) / seconds:.2%} of a core in a long run of the mixed work."


def losses(bench: Bench) -> Iterator[str]:
    def row(workload: str, title: str) -> list[str]:
        lost = []
        for _ in range(bench.size(1, 5)):
            bench.run(DEFAULT, workload)
            lost.append(report(bench.out)["quality"]["lost"])
        return [title, spread(lost, ".1%")]

    titles = {
        "busy_threads": "256 busy threads",
        "short_pythons": "300 starts of `python -S`",
        "short_programs": "3,000 of `/bin/true`",
    }
    yield "### Lost time"
    yield table(["", "lost"], (row(*case) for case in titles.items()))


def new_code(bench: Bench) -> Iterator[str]:
    def row(workload: str, title: str) -> list[str]:
        run = bench.run(DEFAULT, f"{workload} {10 * short}", script="endless.py", watch=(watch := Recorder()))
        heap = (max(it.heap_mib for it in watch.looks if it.time < end) for end in (run.start + short, run.end))
        return [title, *(f"{mib:.0f} MiB" for mib in heap)]

    short = bench.size(10, 30)
    (bench.folder / "small.c").write_text("void spin(void) { for (volatile int n = 0; n < 5000000; n++); }")
    bench.compile("gcc", "-g", "-shared", "small.c", "-o", "small.so")
    titles = {"python": "Python functions", "numba": "Numba functions", "libraries": "libraries"}
    yield "### New code\n\nThe recorder's heap while a program makes and runs new code without end:"
    yield table(["", f"after {short} s", f"after {10 * short} s"], (row(*case) for case in titles.items()))


def memory(bench: Bench) -> Iterator[str]:
    def added_kib(workload: str) -> float:
        pairs = ((bench.run(PERF_ENGINE, workload), bench.run(BARE, workload)) for _ in range(bench.size(1, 5)))
        return median(profiled.peak_kib - alone.peak_kib for profiled, alone in pairs)

    def row(title: str, workload: str) -> list[str]:
        bench.run(PERF_ENGINE, workload, watch=(watch := Recorder()))
        size, samples = (bench.out / "a").stat().st_size, report(bench.out)["samples"]
        sizes.append((size, samples))
        return [title, *watch.memory(), f"{size / 1000:,.0f} kB", f"{samples:,}"]

    one, many = added_kib("library 1"), added_kib("threads")
    yield (
        f"### Memory and size\n\nThe program's peak grows by {one / 1024:.1f} MiB, "
        f"and by {(many - one) / THREADS:.0f} KiB for each of {THREADS} threads."
    )
    sizes: list[tuple[int, int]] = []
    short = bench.size(2, 30)
    rows = [row(f"mixed standard-library work, {s} s", f"library {s}") for s in (short, 10 * short)]
    rows.append(row("NumPy, SciPy and Numba", "science"))
    rows.append(row(f"a library with {build_large_library(bench) / 1e6:.0f} MB of DWARF", "large_library"))
    (bench.folder / "large.so").unlink()
    yield table(["", "the recorder's heap", "its peak with mapped files", "recording", "samples"], rows)
    (short_size, short_samples), (long_size, long_samples) = sizes[:2]
    further = (long_size - short_size) / (long_samples - short_samples)
    text = f"Each further sample of the longer run takes {further:.1f} bytes."
    if PERF.count and PERF in bench.peers(bench.python):
        bench.run(PERF, "library 1")
        text += f" One of perf's takes {(bench.out / 'a').stat().st_size / PERF.count(bench.out):,.0f}."
    yield text


def build_large_library(bench: Bench) -> int:
    """Returns the bytes of its debug sections."""

    def link(copies: int) -> int:
        bench.compile("g++", "-shared", *["unit.o"] * copies, "-o", "large.so")
        listed = subprocess.check_output(["size", "-A", bench.folder / "large.so"], text=True)
        return sum(int(line.split()[1]) for line in listed.splitlines() if line.startswith(".debug"))

    bench.compile("g++", "-g", "-c", SOURCES / "large_unit.cpp", "-o", "unit.o")
    return link(LARGE_DWARF_BYTES // (link(2) - link(1)) + 1)


def reading(bench: Bench) -> Iterator[str]:
    synthetic = ["cargo", "run", "--quiet", "--release", "--example", "synthetic"]
    rows = []
    for samples, paths in (1_000_000, 10_000), (10_000_000, 10_000), (10_000_000, 100_000):
        bench.clear()
        with (bench.out / "a").open("wb") as file:
            subprocess.run([*synthetic, str(samples), str(paths)], cwd=SOURCES, stdout=file, check=True)
        runs = (bench.execute("coresample report out/a", 600) for _ in range(bench.size(3, 7)))
        rows.append([f"{samples:,}", f"{paths:,}", spread((end - start for start, end in runs), ".2f", " s")])
    yield "### Reading\n\nA made-up recording of 8 threads:"
    yield table(["samples", "call paths", "`report`"], rows)
