"""The contenders: how each runs a script, and how many samples it took."""

from __future__ import annotations

import json
import shlex
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Tool:
    name: str
    # A shell command. It leaves its profile in the folder `out`.
    template: str
    count: Callable[[Path], int] | None = None
    # A shell command that fails if the tool cannot profile `{python}`.
    needs: str = "true"

    def command(self, python: str, script: str, arguments: str = "", rate: int = 1000) -> str:
        return self.template.format(
            python=shlex.quote(python), script=script, arguments=arguments, rate=rate, period=1 / rate
        )

    def works_with(self, python: str) -> bool:
        command = self.needs.format(python=shlex.quote(python))
        return subprocess.run(command, shell=True, capture_output=True).returncode == 0


def report(out: Path, *options: str) -> Any:
    return json.loads(subprocess.check_output(["coresample", "report", "--json", "--by", "layer", *options, out / "a"]))


def count_folded(out: Path) -> int:
    rows = (row for file in out.iterdir() for row in file.read_text(errors="replace").splitlines())
    return sum(int(row.rpartition(" ")[2]) for row in rows if row)


def count_perf(out: Path) -> int:
    with (out / "script").open("rb") as script:
        return sum(b" cpu-clock:u:" in line for line in script)


def count_scalene(out: Path) -> int:
    """Of a very short run it leaves an empty profile, or none."""
    profiles = (json.loads(file.read_text()) for file in out.glob("a.json"))
    return sum(times["count"] for profile in profiles for _, times in profile.get("stacks", []))


def coresample(engine: str) -> Tool:
    template = f"coresample run --engine {engine} --rate {{rate}} -o out/a -- {BARE.template}"
    return Tool("coresample" if engine == "perf" else f"{engine} engine", template, lambda out: report(out)["samples"])


def version(*command: str) -> str | None:
    if not shutil.which(command[0]):
        return None
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout.strip().splitlines()[0] if done.returncode == 0 else None


IS_CPYTHON = "{python} -c 'import sys; sys.exit(sys.implementation.name != \"cpython\")'"

BARE = Tool("alone", "{python} {script} {arguments}")
EMPTY_HANDLER = Tool("empty handler", "EMPTY_HANDLER_RATE={rate} LD_PRELOAD=$PWD/empty_handler.so " + BARE.template)
PERF_ENGINE, TIMER_ENGINE = coresample("perf"), coresample("timer")
DEFAULT = Tool("coresample", f"coresample run -o out/a -- {BARE.template}", PERF_ENGINE.count)
# It often fails to wait for a program that has ended well.
PY_SPY = Tool(
    "py-spy",
    f"py-spy record --native --subprocesses -r {{rate}} -f raw -o out/a -- {BARE.template} || test -s out/a",
    count_folded,
    f"py-spy --version && {IS_CPYTHON}",
)
PERF = Tool(
    "perf",
    f"perf record -q -N -e cpu-clock:u -F {{rate}} --call-graph dwarf -o out/a -- {BARE.template}"
    " && perf script --no-inline -i out/a > out/script",
    count_perf,
    "perf --version",
)
SCALENE = Tool(
    "Scalene",
    "{python} -m scalene run --cpu-only --cpu-sampling-rate {period} -o out/a.json {script} --- {arguments}",
    count_scalene,
    "{python} -c 'import scalene'",
)
STANDARD = Tool(
    "3.15's sampler",
    "{python} -m profiling.sampling run -r {rate} -a --native --subprocesses --collapsed -o out/a {script} {arguments}",
    count_folded,
    "{python} -c 'import profiling.sampling'",
)
PEERS = [PY_SPY, PERF, SCALENE, STANDARD]
