"""What sampling allocations costs, beside the profilers of memory."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator

from .cost import Pairs
from .markdown import table
from .running import Bench, Failed, Run
from .tools import BARE, Tool

WORKLOADS = {
    "objects": "allocation-heavy Python",
    "small_arrays": "small NumPy arrays",
    "temporaries": "temporaries of 400 KB",
    "frames": "a pandas job",
}


def memray(option: str = "") -> Tool:
    template = f"{{python}} -m memray run -q {option} -o out/a {{script}} {{arguments}}"
    return Tool(f"memray {option}".strip(), template, needs="{python} -c 'import memray'")


TIME = Tool("coresample", f"coresample run -q -o out/a -- {BARE.template}")
MEMORY = Tool("coresample --memory", f"coresample run -q --memory -o out/a -- {BARE.template}")
SCALENE = Tool(
    "Scalene",
    "{python} -m scalene run -o out/a.json {script} --- {arguments}",
    needs="{python} -c 'import scalene'",
)
PEERS = [memray(), memray("--native"), memray("--trace-python-allocators"), SCALENE]


def allocations(bench: Bench) -> Iterator[str]:
    peers = [peer for peer in PEERS if bench.with_peers and peer.works_with(bench.python)]
    rows = []
    for workload, title in WORKLOADS.items():
        results: dict[Tool, Pairs] = defaultdict(Pairs)
        bench.run(MEMORY, workload)
        for number in range(bench.rounds or bench.size(9, 31)):
            runs = {tool: bench.run(tool, workload) for tool in ([TIME, MEMORY] if number % 2 else [MEMORY, TIME])}
            results[MEMORY].runs.append((runs[MEMORY], runs[TIME]))
            for peer in peers if number < bench.size(1, 5) else ():
                try:
                    results[peer].runs.append((bench.run(peer, workload, limit=60), bench.run(BARE, workload)))
                except Failed as failure:
                    results[peer].failure = failure.args[0]
                    print(failure, file=sys.stderr)
        rows.append([title, *(results[tool].cell(cpu_ratio, ".2f") for tool in [MEMORY, *peers])])
    yield "### Allocations\n\nThe workload's CPU time over that of a run without `--memory`, or without the peer:"
    yield table(["", *(tool.name for tool in [MEMORY, *peers])], rows)


def cpu_ratio(run: Run, without: Run) -> float:
    return run.own_cpu / without.own_cpu
