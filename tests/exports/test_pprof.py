"""The pprof format, as `go tool pprof` reads it."""

import re

from .scenes import MIXED_TIMES, MIXED_TOTAL, SHOWN_NAMES
from .tools import output_of


def top(path, *options):
    """Self and total milliseconds by name."""
    text = output_of("go", "tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", *options, path)
    rows = re.findall(r"(?m)^ *([\d.]+)(?:ms)? +\S+% +\S+% +([\d.]+)ms +\S+%  (.*)$", text)
    return {name: (float(own), float(total)) for own, total, name in rows}


def test_self_and_total_times_with_inlined_frames(exported):
    expected = {**MIXED_TIMES, "<lambda> [main.py:14]": (0, 60), "<lambda> [main.py:15]": (60, 60)}
    expected["step (inline)"] = expected.pop("step")
    times = top(exported("mixed", "pprof"))
    assert times == expected
    assert sum(own for own, _ in times.values()) == MIXED_TOTAL


def test_lines(exported, project):
    times = top(exported("mixed", "pprof"), "-lines")
    assert times[f"solve {project}/main.py:21"] == (0, 700)
    assert times[f"solve {project}/main.py:22"] == (200, 200)
    assert times[f"step {project}/kernel.c:3 (inline)"] == (600, 600)


def test_labels_select_a_thread_or_a_layer(exported):
    path = exported("mixed", "pprof")
    loader = {"ddot": (300, 300), "worker": (0, 300), "odd": (100, 100), "even": (0, 100)}
    assert top(path, "-tagfocus=thread=loader") == loader
    assert {name for name, (own, _) in top(path, "-tagfocus=layer=native").items() if own} == {"step (inline)", "ddot"}


def test_names_stay_text(exported):
    expected = {name: (10 * number, 10 * number) for number, name in enumerate(SHOWN_NAMES, 1)}
    assert top(exported("hostile", "pprof")) == expected


def test_a_very_deep_stack(exported):
    assert top(exported("deep", "pprof")) == {"bottom": (10, 10), "ping": (0, 10), "pong": (0, 10)}
