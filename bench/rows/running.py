"""Running one workload under one tool, in a scratch folder."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from .tools import PEERS, STANDARD, Tool

SOURCES = Path(__file__).resolve().parents[1]
WATCH_EVERY = 0.05


class Failed(RuntimeError):
    """Its first argument fits in a table's cell."""

    def __str__(self) -> str:
        return ": ".join(self.args)


@dataclass(frozen=True)
class Run:
    # On the monotonic clock: the command's start, the workload's start and end, and the command's end.
    launched: float
    start: float
    end: float
    exited: float
    # Of the program and its children.
    user: float
    system: float
    peak_kib: int
    # Of the workload alone, without the start of the interpreter or of a peer inside it.
    own_cpu: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Bench:
    folder: Path
    python: str
    python315: str | None
    pypy: str | None
    is_quick: bool
    with_peers: bool
    rounds: int | None

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def prepare(self) -> None:
        for script in "workloads.py", "windows.py", "endless.py":
            shutil.copy(SOURCES / script, self.folder)
        self.compile("gcc", "-shared", SOURCES / "empty_handler.c", "-o", "empty_handler.so")

    def compile(self, compiler: str, *arguments: str | Path) -> None:
        subprocess.run([compiler, "-O2", "-fPIC", *arguments], cwd=self.folder, check=True)

    def size(self, quick: int, full: int) -> int:
        return quick if self.is_quick else full

    def peers(self, python: str) -> dict[Tool, str]:
        """Those that are here, each with the interpreter that it runs on in place of `python`."""
        instead = {STANDARD: self.python315} if python == self.python else {}
        chosen = {peer: instead.get(peer, python) for peer in PEERS if self.with_peers}
        return {peer: its for peer, its in chosen.items() if its and peer.works_with(its)}

    def clear(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        (self.folder / "result.json").unlink(missing_ok=True)

    def run(
        self,
        tool: Tool,
        workload: str,
        python: str | None = None,
        *,
        script: str = "workloads.py",
        rate: int = 1000,
        limit: float = 600,
        watch: Callable[[int], None] | None = None,
    ) -> Run:
        """`watch` is called now and then with the pid of the tool."""
        self.clear()
        command = ("exec " if watch else "") + tool.command(python or self.python, script, workload, rate)
        launched, exited = self.execute(command, limit, watch)
        try:
            return Run(launched=launched, exited=exited, **json.loads((self.folder / "result.json").read_text()))
        except FileNotFoundError:
            raise Failed("failed", f"`{command}` left no result") from None

    def execute(self, command: str, limit: float, watch: Callable[[int], None] | None = None) -> tuple[float, float]:
        """Returns when it started and ended."""
        log = self.folder / "log"
        # Idle BLAS threads spin, and would take the core that a profiler needs.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        with log.open("w") as output:
            launched = time.monotonic()
            child = subprocess.Popen(
                command, shell=True, cwd=self.folder, env=environment, stdout=output, stderr=output, process_group=0
            )
        with ThreadPoolExecutor(1) as waiter:
            ending = waiter.submit(await_end, child.pid)
            try:
                while not wait([ending], WATCH_EVERY if watch else 1).done:
                    if time.monotonic() - launched > limit:
                        raise Failed(f"over {limit:.0f} s", f"`{command}` was stopped")
                    if watch:
                        watch(child.pid)
            finally:
                os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        if child.returncode:
            raise Failed("failed", f"`{command}`: {log.read_text(errors='replace').strip()[-300:]}")
        return launched, ending.result()


def await_end(pid: int) -> float:
    """Leaves the child unreaped, so that its number still names its process group."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return time.monotonic()
