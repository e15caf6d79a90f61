"""Running a program with and without the profiler, and demanding that it cannot tell."""

import difflib
import json
import os
import re

from .workspace import ROOT

PROGRAMS = ROOT / "tests/programs/harm"
TOP_RATE = ["--rate", "20000"]
EVERYTHING = bool(os.environ.get("CORESAMPLE_TEST_ALL"))


def scenarios(name):
    return re.findall(r"^SCENARIO\((\w+)\)", (PROGRAMS / name).read_text(), re.MULTILINE)


def build(work, name, *flags):
    return work.compile(
        name, (PROGRAMS / name).read_text(), f"-I{PROGRAMS}", "-pthread", *flags, output=name.split(".")[0]
    )


def unharmed(work, *command, engine="auto", options=TOP_RATE, prefix=(), status=0, **run_options):
    """Checks that the output, the errors and the status are those of a bare run, and returns the recording."""
    bare = work.run(*prefix, *command, status=status, **run_options)
    assert bare.stdout or bare.stderr, "the program shows nothing to compare"
    options = ["--quiet", *options]
    recording = work.record(
        *command, engine=engine, options=options, prefix=prefix, status=bare.returncode, **run_options
    )
    for seen, expected in (recording.stdout, bare.stdout), (recording.stderr, bare.stderr):
        assert seen == expected, "\n".join(difflib.unified_diff(expected.split("\n"), seen.split("\n"), "bare"))
    return recording


def report(work, path, *options):
    return json.loads(work.coresample("report", path, "--json", *options).stdout)
