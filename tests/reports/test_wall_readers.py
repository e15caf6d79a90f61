"""What readers make of a recording of wall time, and of one that is still growing."""

import gzip
import json
import re
import subprocess
import sys

import pytest
from harness import Workspace

# One thread computes and holds the GIL, and another needs it after each short sleep.
PROGRAM = """
import sys, threading, time

def compute():
    while time.thread_time() < 0.7:
        sum(range(20000))  # @compute

def tick():
    while worker.is_alive():
        time.sleep(0.01)  # @tick

sys.setswitchinterval(0.02)
worker = threading.Thread(target=compute)
worker.start()
tick()
"""


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("wall"))
    return work.record(sys.executable, work.write("main.py", PROGRAM), options=["--clock", "wall"])


def test_reports_give_time_by_state_and_the_line_that_held_the_gil(wall):
    for text in wall.stderr, wall.report():
        assert "of wall time" in text
        assert re.search(r"^off CPU .*%: .*sleep \d", text, re.M) and re.search(r"^off CPU .*GIL wait \d", text, re.M)
        assert re.search(r"held the GIL.*\n.* main.py:5 +compute +sum\(range", text), text
    assert re.search(r"time\.sleep.*(GIL wait|sleep \d+%)", wall.workspace.coresample("annotate", wall.path).stdout)


def test_the_cpu_view_is_the_rest(wall):
    whole, cpu = (json.loads(wall.report("--json", *clock)) for clock in ([], ["--clock", "cpu"]))
    assert (whole["clock"], cpu["clock"]) == ("wall", "cpu")
    assert whole["off_cpu_ns"] == sum(whole["waits_ns"].values()) == whole["total_ns"] - cpu["total_ns"] > 0.5e9
    assert not any("filters keep" in note for note in cpu["notes"])
    assert wall.stacks("--clock", "cpu").with_state("[off cpu]").seconds == 0


@pytest.mark.parametrize("format", ["callgrind", "pprof", "speedscope", "firefox", "flamegraph", "dot", "svg"])
def test_exports_name_their_clock(wall, format):
    def exported(*options):
        done = wall.workspace.coresample("export", wall.path, "--format", format, *options, text=False, errors=None)
        text = gzip.decompress(done.stdout) if format == "pprof" else done.stdout
        return [bool(re.search(word, text)) for word in (rb"\x04wall|wall time", rb"\[sleep\]")]

    assert exported() == [True, True]
    assert not exported("--clock", "cpu")[0]


def test_cpu_time_cannot_be_shown_as_wall_time(wall):
    work = wall.workspace
    cpu = work.record("true")
    assert "`--clock wall`" in work.coresample("report", cpu.path, "--clock", "wall", status=2).stderr
    assert "some only CPU time" in work.coresample("report", cpu.path, wall.path).stdout
    assert "different clocks" not in work.coresample("diff", cpu.path, wall.path, "--clock", "cpu").stdout


def test_a_recording_is_read_while_it_grows(work):
    script = "import select, sys\nprint(flush=True)\nwhile not select.select([0], [], [], 0)[0]: sum(range(9999))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with work.start(work.tool, "run", "-q", "-o", "live.csprof", "-c", script, **pipes) as process:
        process.stdout.readline()
        work.coresample("ctl", process.pid, "status")  # It is answered once the file has its start.
        totals = [0]
        while len(totals) < 4:
            found = json.loads(work.coresample("report", "--json", "live.csprof").stdout)
            assert found["total_ns"] >= totals[-1] and "still growing" in found["notes"][0]
            totals += [found["total_ns"]] if found["total_ns"] > totals[-1] else []
    assert "growing" not in work.coresample("report", "live.csprof").stdout
