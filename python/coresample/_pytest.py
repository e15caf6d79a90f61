"""The plugin for pytest: `--coresample` profiles a suite, with a region for each test."""

import json
import os
import re
from typing import Any, Dict, Iterator, List, Set

import pytest

from . import _agent
from ._command import Error
from ._profile import Profile
from ._region import region

SLOWEST = 10


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("coresample", "profiling with coresample")
    group.addoption("--coresample", action="store_true", help="profile the tests, and list the slowest")
    group.addoption("--coresample-clock", choices=["cpu", "wall", "async"], help="the one kind of time to show")
    group.addoption("--coresample-output", metavar="FILE", help="the recording (default: coresample-PID.csprof)")


def pytest_configure(config: Any) -> None:
    if any(config.getoption(name) for name in ("coresample", "coresample_clock", "coresample_output")):
        config.pluginmanager.register(Regions(), "coresample-regions")
        # The workers of xdist are children of the process that records, and so join its recording.
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Recording(config), "coresample-recording")


class Regions:
    """In each process that runs tests."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        with region(item.nodeid or item.name):
            yield


class Recording:
    """In the process that the user has started."""

    def __init__(self, config: Any) -> None:
        self.shown_path: str = config.getoption("coresample_output") or f"coresample-{os.getpid()}.csprof"
        # Tests may change the folder.
        self.folder, self.path = os.getcwd(), os.path.abspath(self.shown_path)
        if not os.path.isdir(os.path.dirname(self.path)):
            raise pytest.UsageError(f"coresample: the folder of {self.shown_path} does not exist")
        clock: Any = config.getoption("coresample_clock")
        # Under `coresample run`, the settings are that command's.
        self.has_both_clocks = not clock and not _agent.recording()
        self.profile = Profile(clock="async" if self.has_both_clocks else clock)
        self.view = ["--clock", "wall"] if self.has_both_clocks else []
        self.profile._cut_options = ["--title=pytest"]
        self.tests: Set[str] = set()
        self.lines: List[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            self.profile.start()
        except Error as error:
            raise pytest.UsageError(f"coresample: {error}") from None

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.tests.add(nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """The suite's own result stands, whatever happens to its profile."""
        try:
            self.profile.stop().save(self.path)
            self.lines = self.slowest() if self.tests else []
            command = " ".join(["coresample report", self.shown_path, *self.view, "--region TEST"])
            self.lines.append(f"For one test: {command}")
        except Error as error:
            self.lines = [f"coresample: {error}"]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_sep("=", "slowest tests, by coresample")
        for line in self.lines:
            terminalreporter.write_line("".join(it if it.isprintable() else ascii(it)[1:-1] for it in line))

    def slowest(self) -> List[str]:
        rows = self.rows(*self.view)
        of_tasks = self.rows() if self.has_both_clocks else {}
        lines = []
        for name, row in list(rows.items())[:SLOWEST]:
            total, tasks = row["total"]["ns"], of_tasks.get(name)
            # While a test awaits, its thread is only in the event loop.
            telling = tasks if tasks and tasks["total"]["ns"] > total / 2 else row
            if total:
                lines += [f"{total / 1e9:7.3f} s  {name}", *self.hottest_line(telling)]
        if len(rows) < len(self.tests):
            lines.append(f"{len(self.tests) - len(rows)} of the tests ran in processes that were not sampled.")
        return lines

    def rows(self, *options: str) -> Dict[str, Any]:
        report = json.loads(self.profile.report("--json", "--by", "region", "--sort", "total", *options))
        return {row["name"]: row for row in report["rows"] if row["name"] in self.tests}

    def hottest_line(self, row: Dict[str, Any]) -> List[str]:
        line = row["hottest_line"]
        if line is None:
            return []
        place = line["function"]["name"]
        if line["file"]:
            path = re.sub(rf"^.*/(site-packages|lib/python[\d.t]+)/|^{re.escape(self.folder)}/", "", line["file"])
            place = f"{path}:{line['line']}"
        return [f"{line['total']['ns'] / row['total']['ns']:9.0%}  {place}  {(line['text'] or '').strip()}".rstrip()]
