"""What a profiler takes from the program, and how long the user waits for it."""

from __future__ import annotations

import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import median

import pause as pauses

from .markdown import ABSENT, spread, table
from .running import Bench, Failed, Run
from .tools import BARE, EMPTY_HANDLER, PEERS, PERF_ENGINE, TIMER_ENGINE, Tool

OURS = [PERF_ENGINE, TIMER_ENGINE]
WORKLOADS = {
    "calls": "call-heavy Python",
    "small_arrays": "small NumPy arrays",
    "kernel": "Numba, compiling included",
    "recursion": "3,000-deep recursion",
    "imports": "`import scipy.stats`",
    "threads": "500 threads",
    "pool": "a process pool",
    "library": "PyPy warming up",
}


@dataclass
class Pairs:
    """One tool's runs, each with the run alone of the same round."""

    runs: list[tuple[Run, Run]] = field(default_factory=list)
    # Of the first few runs.
    samples: list[int] = field(default_factory=list)
    failure: str = ABSENT

    def cell(self, figure: Callable[[Run, Run], float], form: str, unit: str = "") -> str:
        return spread((figure(*pair) for pair in self.runs), form, unit) if self.runs else self.failure

    def rate(self) -> float:
        """The interpreter's shutdown is sampled too, but comes after the workload has read its clocks."""
        cpu = (run.user + run.system + alone.exited - alone.end for run, alone in self.runs)
        return median(samples / seconds for samples, seconds in zip(self.samples, cpu))


def interleave(
    bench: Bench, workload: str, python: str, tools: list[Tool], rounds: int, peer_rounds: int
) -> dict[Tool, Pairs]:
    """Peers get fewer rounds, since they take long and differ by much."""
    peers = bench.peers(python)
    results: dict[Tool, Pairs] = defaultdict(Pairs)
    # Unmeasured, it fills the caches of files, bytecode and debug sections.
    bench.run(PERF_ENGINE, workload, python)

    def measure(tool: Tool, its_python: str) -> Run:
        run = bench.run(tool, workload, its_python, limit=bench.size(10, 120) if tool in peers else 600)
        if tool.count and len(results[tool].samples) < 3:
            results[tool].samples.append(tool.count(bench.out))
        return run

    for number in range(rounds):
        order = [BARE, *tools]
        turn = number % len(order)
        runs = {tool: measure(tool, python) for tool in order[turn:] + order[:turn]}
        for tool in tools:
            results[tool].runs.append((runs[tool], runs[BARE]))
        for peer, its_python in peers.items() if number < peer_rounds else ():
            try:
                alone = runs[BARE] if its_python == python else measure(BARE, its_python)
                results[peer].runs.append((measure(peer, its_python), alone))
            except Failed as failure:
                results[peer].failure = failure.args[0]
                print(failure, file=sys.stderr)
    return results


def pause(bench: Bench) -> Iterator[str]:
    pauses.prepare(bench.folder)
    ours, peers = dict.fromkeys([EMPTY_HANDLER, *OURS], bench.python), bench.peers(bench.python)
    results: dict[Tool, list[tuple[pauses.Run, pauses.Run]]] = defaultdict(list)
    rates: dict[Tool, list[float]] = defaultdict(list)

    def measure(tool: Tool, python: str) -> pauses.Run:
        bench.clear()
        return pauses.run(tool.command(python, "target.py"), 1000, bench.folder)

    for number in range(bench.size(4, 15)):
        alone = measure(BARE, bench.python)
        for tool, python in (ours | (peers if number < bench.size(1, 5) else {})).items():
            try:
                run = measure(tool, python)
            except RuntimeError as failure:
                if tool in ours:
                    raise
                print(failure, file=sys.stderr)
                continue
            results[tool].append((run, alone))
            rates[tool] += [tool.count(bench.out) / run.target_cpu] if tool.count else []

    floor = median(alone.floor for _, alone in results[PERF_ENGINE])
    yield f"### Pauses\n\nThe floor is {floor:.2%} of the program's time."
    yield table(
        ["", "time taken from the program", "times the floor", "the profiler's own CPU", "samples a CPU second"],
        (
            [
                tool.name,
                spread((run.lost - alone.lost for run, alone in pairs), ".2%"),
                spread((pauses.times_floor(*pair) for pair in pairs), ".1f"),
                spread((run.own_cpu for run, _ in pairs), ".1%"),
                f"{median(rates[tool]):,.0f}" if rates[tool] else ABSENT,
            ]
            for tool, pairs in results.items()
        ),
    )


def slowdown(bench: Bench) -> Iterator[str]:
    tools, results = [EMPTY_HANDLER, *OURS], {}
    for workload, title in WORKLOADS.items():
        if python := bench.pypy if workload == "library" else bench.python:
            rounds = bench.rounds or bench.size(5, 31)
            results[title] = interleave(bench, workload, python, tools, rounds, bench.size(1, 5))

    def grid(columns: list[Tool], cell: Callable[[Pairs], str]) -> str:
        rows = ([title, *(cell(pairs[tool]) for tool in columns)] for title, pairs in results.items())
        return table(["", *(tool.name for tool in columns)], rows)

    def with_rate(pairs: Pairs) -> str:
        rate = f" at {pairs.rate():,.0f} Hz" if pairs.samples else ""
        return pairs.cell(lambda run, alone: run.seconds / alone.seconds, ".3f") + rate

    def whole(run: Run, alone: Run) -> float:
        return (run.exited - run.launched) / (alone.exited - alone.launched)

    yield "### Slowdown\n\nThe workload's own elapsed time over that of a run alone, and the samples a CPU second:"
    yield grid(tools + PEERS, with_rate)
    yield "The same for the whole command, until the profile can be read:"
    yield grid(OURS + PEERS, lambda pairs: pairs.cell(whole, ".2f"))


def waiting(bench: Bench) -> Iterator[str]:
    start = interleave(bench, "nothing", bench.python, OURS, bench.size(9, 31), bench.size(2, 5))
    end = interleave(bench, "science", bench.python, OURS, bench.size(2, 9), bench.size(0, 3))

    def added(run: Run, alone: Run) -> float:
        return 1000 * ((run.exited - run.launched) - (alone.exited - alone.launched))

    def tail(run: Run, alone: Run) -> float:
        return 1000 * ((run.exited - run.end) - (alone.exited - alone.end))

    def seconds(command: str) -> float:
        launched, exited = bench.execute(command, 60)
        return exited - launched

    python = shlex.quote(bench.python)
    passes = [seconds(f"coresample run -o out/a -- {python} -c pass") - seconds(f"{python} -c pass") for _ in range(21)]
    longer = spread((1000 * added for added in passes), ".0f", " ms")
    yield f"### Waiting\n\nA run of `-c pass` takes {longer} longer, summary included."
    yield table(
        ["", "added to a script that does nothing", "added after the end of a NumPy, SciPy and Numba run"],
        ([t.name, start[t].cell(added, ",.0f", " ms"), end[t].cell(tail, ",.0f", " ms")] for t in OURS + PEERS),
    )
