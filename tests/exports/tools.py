"""Running coresample and the programs that read its exports."""

from __future__ import annotations

import subprocess
from pathlib import Path

import pytest
from harness import ROOT, require

FORMATS = ["folded", "callgrind", "pprof", "speedscope", "firefox", "flamegraph", "dot", "svg", "pdf", "html"]


def output_of(program: str | Path, *arguments: str | Path, cwd: Path | None = None) -> str:
    """The program must succeed and have no complaint."""
    result = subprocess.run([require(program), *arguments], capture_output=True, text=True, cwd=cwd, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def from_npm(path: str) -> Path:
    found = ROOT / "tests/node_modules" / path
    if not found.exists():
        pytest.skip(f"needs {path}: run `npm ci --prefix tests`")
    return found
