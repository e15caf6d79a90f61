"""Recordings made to order, so that every figure in them is known."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
MS = 1_000_000


@dataclass(frozen=True)
class Function:
    name: str
    layer: str = "Python"
    file: str | None = None
    line: int = 0
    module: str | None = None

    def at(self, line: int = 0, *, inlined: bool = False) -> Frame:
        return Frame(self, line, inlined)


@dataclass(frozen=True)
class Frame:
    function: Function
    line: int
    inlined: bool


@dataclass
class Sketch:
    command: Sequence[str] = ("python", "main.py")
    directory: str = "/project"
    thread_names: Sequence[str] = ("MainThread",)
    clock: str = "Cpu"
    #: The threads that are tasks, and for a parallel job the rank of each thread.
    tasks: Sequence[int] = ()
    ranks: Sequence[int] = ()
    #: A function's address and bytes, and the offset at which each of its lines starts.
    machine_code: dict[Function, tuple[int, bytes, dict[int, int]]] = field(default_factory=dict)
    sources: dict[str, bytes] = field(default_factory=dict)
    notes: Sequence[str] = ()
    regions: Sequence[tuple[str, int, int]] = ()
    stacks: dict[tuple[int | None, Frame], int] = field(default_factory=dict)
    samples: list[tuple[int, int, int, int, int, str, int]] = field(default_factory=list)
    clocks: dict[int, int] = field(default_factory=dict)

    def stack(self, frames: Iterable[Frame], parent: int | None = None) -> int:
        for frame in frames:
            parent = self.stacks.setdefault((parent, frame), len(self.stacks))
        assert parent is not None
        return parent

    def sample(self, stack: int, weight_ns: int, thread: int = 0, *, activity: str = "User", address: int = 0) -> None:
        """A thread's samples follow each other without a pause."""
        now = self.clocks[thread] = self.clocks.get(thread, 0) + weight_ns
        self.samples.append((now, weight_ns, thread, stack, int(activity != "Lost"), activity, address))

    def spend(self, milliseconds: int, *frames: Frame, thread: int = 0, address: int = 0) -> None:
        """That much time, in two samples of unequal weight for every two milliseconds."""
        assert milliseconds % 2 == 0
        stack = self.stack(frames)
        for weight_ns in [700_001, 1_299_999] * (milliseconds // 2):
            self.sample(stack, weight_ns, thread, address=address)

    def wait(self, milliseconds: int, reason: str, *frames: Frame, thread: int = 0) -> None:
        """One sample, at the end of the wait."""
        states = [Function(name, "Other").at() for name in ["[off cpu]", reason]]
        self.sample(self.stack([*frames, *states]), milliseconds * MS, thread, activity="OffCpu")

    def write(self, path: Path) -> Path:
        with path.open("wb") as recording:
            described = json.dumps(self.describe()).encode()
            subprocess.run([recording_writer()], input=described, stdout=recording, check=True)
        return path

    def describe(self) -> dict[str, Any]:
        frames = numbered(frame for _, frame in self.stacks)
        functions = numbered(frame.function for frame in frames)
        files = numbered(function.file for function in functions if function.file)
        modules = numbered(function.module for function in functions if function.module)
        process = {"run": 0, "executable": "/usr/bin/python", "command": self.command, "started_ns": 0}
        return {
            "run": self.describe_run(),
            "processes": [
                {**process, "pid": 41 + index, "rank": rank} for index, rank in enumerate(self.ranks or [None])
            ],
            "threads": [
                {"process": index if self.ranks else 0, "tid": 41 + index, "name": name}
                for index, name in enumerate(self.thread_names)
            ],
            "tasks": list(self.tasks),
            "machine_code": [
                {
                    "function": functions[function],
                    "module": modules[function.module],
                    "address": address,
                    "bytes": list(code),
                    "lines": [{"offset": at, "file": files[function.file], "line": line} for line, at in lines.items()],
                }
                for function, (address, code, lines) in self.machine_code.items()
            ],
            "modules": [{"path": path, "build_id": [171], "flags": "SYMBOLS | UNWIND_TABLES"} for path in modules],
            "files": [{"path": path, "source": self.describe_source(path)} for path in files],
            "functions": [
                {
                    **vars(function),
                    "file": files.get(function.file),
                    "module": modules.get(function.module),
                    "flags": "STATE" if function.name.startswith("[") else "",
                }
                for function in functions
            ],
            "frames": [
                {
                    "function": functions[frame.function],
                    "file": files.get(frame.function.file),
                    "line": frame.line,
                    "flags": "INLINED" if frame.inlined else "",
                }
                for frame in frames
            ],
            "stacks": [(parent, frames[frame]) for parent, frame in self.stacks],
            "samples": self.samples,
            "marks": [
                {"run": 0, "track": 0, "time_ns": time_ns, "kind": {kind: name}}
                for name, start_ns, end_ns in self.regions
                for kind, time_ns in [("RegionBegin", start_ns), ("RegionEnd", end_ns)]
            ],
        }

    def describe_source(self, path: str) -> dict[str, Any]:
        if path in self.sources:
            return {"Bytes": list(self.sources[path])}
        return {"Unavailable": "the file was not found"}

    def describe_run(self) -> dict[str, Any]:
        return {
            "command": self.command,
            "directory": self.directory,
            "host": "host",
            "started_unix_ns": 1_700_000_000 * 10**9,
            "engine": "Perf",
            "clock": self.clock,
            "rate": 1000,
            "tool_version": "0",
            "machine": {"architecture": "x86_64", "kernel": "6.1", "cpu_model": "CPU", "cpus": 2, "tick_hz": 250},
            "ending": {"duration_ns": max(self.clocks.values(), default=0), "steal_ns": 0, "throttled_ns": 0},
            "notes": self.notes,
        }


def numbered(items: Iterable[Any]) -> dict[Any, int]:
    return {item: index for index, item in enumerate(dict.fromkeys(items))}


@cache
def recording_writer() -> str:
    build = ["cargo", "build", "--workspace", "--example", "write_recording"]
    messages = subprocess.check_output([*build, "--message-format=json-render-diagnostics"], cwd=ROOT, text=True)
    (executable,) = filter(None, (json.loads(line).get("executable") for line in messages.splitlines()))
    return str(executable)
