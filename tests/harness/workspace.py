"""A folder in which a test writes programs, builds them and profiles them."""

import itertools
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from truth.score import MARKER

from .stacks import Stacks

ROOT = Path(__file__).resolve().parents[2]
TOOL = Path(os.environ.get("CORESAMPLE", ROOT / "target/release/coresample")).resolve()
COMPILERS = {".c": "gcc", ".S": "gcc", ".cpp": "g++", ".f90": "gfortran"}
TIMEOUT = 300  # Only a hang takes this long.


def require(program):
    return shutil.which(program) or pytest.skip(f"needs {program}")


class Workspace:
    tool = TOOL

    def __init__(self, folder):
        self.folder = folder
        self.markers = {}
        self.numbers = itertools.count()

    def write(self, name, text):
        """A line that ends in a comment `@marker` can be named in patterns."""
        path, text = self.folder / name, textwrap.dedent(text).lstrip("\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        for number, line in enumerate(text.split("\n"), 1):
            if found := MARKER.search(line):
                self.markers[found[1]] = (path.name, number)
        return path

    def compile(self, name, text, *flags, output=None):
        """Builds `NAME.so`, or the executable `output`, optimised and with debug information."""
        source = self.write(name, text)
        shared = [] if output else ["-shared", "-fPIC"]
        built = self.folder / output if output else source.with_suffix(".so")
        self.run(require(COMPILERS[source.suffix]), "-O2", "-g", *shared, source, "-o", built, *flags)
        return built

    def environment(self, extra=None):
        return (
            os.environ | {"PATH": f"{TOOL.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"} | (extra or {})
        )

    def start(self, *command, env=None, **options):
        """The caller must wait for the process."""
        return subprocess.Popen(list(map(str, command)), cwd=self.folder, env=self.environment(env), **options)

    def run(self, *command, env=None, status=0, **options):
        """`status=None` accepts any."""
        options = {"capture_output": True, "text": True, "errors": "replace", "timeout": TIMEOUT} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(list(map(str, command)), cwd=self.folder, env=self.environment(env), **options)
        assert status in (None, done.returncode), f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def coresample(self, *arguments, **options):
        return self.run(TOOL, *arguments, **options)

    def confined(self, *paths, seccomp=False):
        """A prefix that runs a command without privileges, with access to this folder and to `paths`."""
        needed = [self.folder, TOOL, ROOT / "tests", sys.prefix, sys.base_prefix, *paths]
        options = [word for path in needed for word in ("--allow", path)] + (["--seccomp"] if seccomp else [])
        return [sys.executable, Path(__file__).with_name("confine.py"), *options, "--"]

    def record(self, *command, engine="auto", options=(), prefix=(), **run_options):
        path = self.folder / f"profile-{next(self.numbers)}.csprof"
        done = self.run(*prefix, TOOL, "run", "--engine", engine, *options, "-o", path, "--", *command, **run_options)
        return Recording(self, path, done.stdout, done.stderr)

    def stacks(self, path, *filters):
        folded = self.folder / f"stacks-{next(self.numbers)}.folded"
        self.coresample("export", path, "--format", "folded", "-o", folded, *filters)
        return Stacks.read(folded, self.markers)


@dataclass
class Recording:
    workspace: Workspace
    path: Path
    stdout: str
    stderr: str

    def stacks(self, *filters):
        return self.workspace.stacks(self.path, *filters)

    def report(self, *options):
        return self.workspace.coresample("report", self.path, *options).stdout
