"""What a profiler takes from the program, and how long the user waits for it."""

from __future__ import annotations

import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from statistics import median

import pause as pauses

from .markdown import ABSENT, spread, table
from .running import Bench, Failed, Run
from .tools import BARE, DEFAULT, EMPTY_HANDLER, PEERS, PERF_ENGINE, TIMER_ENGINE, Tool

OURS = [DEFAULT]
SETTLED_AFTER_SECONDS = 20


@dataclass
class Pairs:
    """One tool's runs, each with the run alone of the same round."""

    runs: list[tuple[Run, Run]] = field(default_factory=list)
    failure: str = ABSENT

    def cell(self, figure: Callable[[Run, Run], float], form: str, unit: str = "") -> str:
        return spread((figure(*pair) for pair in self.runs), form, unit) if self.runs else self.failure


def interleave(
    bench: Bench, workload: str, python: str, tools: list[Tool], rounds: int, peer_rounds: int
) -> dict[Tool, Pairs]:
    """Peers get fewer rounds, since they take long and differ by much."""
    peers = bench.peers(python)
    results: dict[Tool, Pairs] = defaultdict(Pairs)
    # Unmeasured, it fills the caches of files, bytecode and debug sections.
    bench.run(PERF_ENGINE, workload, python)

    def measure(tool: Tool, its_python: str) -> Run:
        return bench.run(tool, workload, its_python, limit=bench.size(10, 120) if tool in peers else 600)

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
    settled = replace(DEFAULT, name=f"coresample, after {SETTLED_AFTER_SECONDS} s", count=None)
    ours = [settled, replace(PERF_ENGINE, name="coresample at 1 kHz"), TIMER_ENGINE, EMPTY_HANDLER]
    results: dict[Tool, list[tuple[pauses.Run, pauses.Run]]] = defaultdict(list)

    def measure(tool: Tool, python: str) -> pauses.Run:
        bench.clear()
        after = SETTLED_AFTER_SECONDS if tool is settled else 0
        return pauses.run(tool.command(python, "target.py", str(after)), 1000, bench.folder, after)

    for number in range(bench.size(7, 15)):
        alone = measure(BARE, bench.python)
        tools = dict.fromkeys(ours[number >= bench.size(3, 15) :], bench.python)
        for tool, python in (tools | (bench.peers(bench.python) if number < bench.size(1, 5) else {})).items():
            try:
                results[tool].append((measure(tool, python), alone))
            except RuntimeError as failure:
                if tool in ours:
                    raise
                print(failure, file=sys.stderr)

    floor = median(alone.floor for _, alone in results[EMPTY_HANDLER])
    yield f"### Pauses\n\nThe floor is {floor:.2%} of the program's time."
    yield table(
        ["", "time taken from the program", "times the floor", "the profiler's own CPU"],
        (
            [
                tool.name,
                spread((run.lost - alone.lost for run, alone in pairs), ".2%"),
                spread((pauses.times_floor(*pair) for pair in pairs), ".2f"),
                spread((run.own_cpu for run, _ in pairs), ".1%"),
            ]
            for tool, pairs in results.items()
        ),
    )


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
