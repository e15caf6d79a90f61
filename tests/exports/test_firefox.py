"""The Firefox Profiler's format, as the profiler's own command line reads it."""

import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from .scenes import HOSTILE_NAMES, MIXED_TIMES
from .tools import from_npm


@contextmanager
def session(path):
    program = from_npm(".bin/profiler-cli")
    # The folder holds a socket, whose path must be short.
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "PROFILER_CLI_SESSION_DIR": folder, "PROFILER_CLI_NO_SYMBOLICATE": "1"}

        def run(*words):
            line = [program, *words, "--session", "test", "--json"]
            return subprocess.run(line, env=environment, capture_output=True, text=True, timeout=120)

        def ask(*words):
            answer = run(*words)
            assert answer.returncode == 0, answer.stdout + answer.stderr
            return json.loads(answer.stdout)

        # `load` would give the daemon only half a second to start, so it runs in the foreground instead.
        with subprocess.Popen([program, "--daemon", path, "--session", "test"], env=environment) as daemon:
            try:
                deadline = time.monotonic() + 120
                # A question that comes before the daemon has registered makes the client discard the session.
                while not (Path(folder, "current.txt").exists() and run("status").returncode == 0):
                    assert daemon.poll() is None and time.monotonic() < deadline
                    time.sleep(0.02)
                ask("thread", "select", "t-0")
                yield ask
            finally:
                daemon.kill()


@pytest.fixture(scope="module")
def ask(exported):
    with session(exported("mixed", "firefox")) as ask:
        yield ask


def functions(ask, thread="t-0"):
    return ask("thread", "functions", "--thread", thread, "--limit", "0")["functions"]


def test_threads_and_their_times(ask):
    own, total = Counter(), Counter()
    for function in functions(ask, "t-0") + functions(ask, "t-1"):
        own[function["name"]] += function["selfSamples"]
        total[function["name"]] += function["totalSamples"]
    assert {name: (round(own[name], 6), round(total[name], 6)) for name in MIXED_TIMES} == MIXED_TIMES
    assert [thread["name"] for thread in ask("thread", "list")["threads"]] == ["MainThread", "loader"]


def test_layers_are_categories(ask):
    categories = ask("thread", "samples", "--thread", "t-0")["categoryBreakdown"]["categories"]
    times = {category["name"]: round(category["samples"], 6) for category in categories}
    assert times == {"Python": 660, "native": 600, "Cython": 200, "kernel": 100, "other": 40}


def test_lines_have_their_text_and_time(ask):
    (solve,) = (function["functionHandle"] for function in functions(ask) if function["name"] == "solve")
    lines = ask("function", "annotate", solve)["srcAnnotation"]["lines"]
    (line,) = (line for line in lines if line["lineNumber"] == 22)
    assert (line["sourceText"], round(line["selfSamples"])) == ("statement_22 = 'text'  # comment", 200)


def test_a_region_selects_its_part_of_the_timeline(ask):
    (marker,) = ask("thread", "markers", "--thread", "t-0", "--list")["flatMarkers"]
    assert marker["name"] == "solving"
    ask("zoom", "push", marker["handle"])
    names = {function["name"] for function in functions(ask)}
    ask("zoom", "pop")
    assert names == {"main", "solve", "sweep", "step", "[kernel]"}


def test_names_stay_text(exported):
    with session(exported("hostile", "firefox")) as ask:
        for function, name in zip(functions(ask), HOSTILE_NAMES[::-1], strict=True):
            assert function["nameWithLibrary"].endswith(f".py!{name}")
