"""What the four metrics mean, and what the summary makes of them."""

import re
import signal
import subprocess

import pytest
from harness import Recording

from .metrics import MEMORY, document, megabytes, section


def test_every_run_tells_its_peak_also_of_a_spike_just_before_the_end(work, python):
    recording = work.record(python, "-c", "import os; b'x' * 300_000_000; os._exit(0)")
    assert 300e6 < document(recording, "time")["peak_resident_bytes"] < 340e6
    assert re.search(r"Peak memory: 3\d\d MB resident", recording.stderr)
    assert "--memory" in work.coresample("report", recording.path, "--metric", "peak", status=2).stderr


def test_ptrace_is_refused(work, python):
    done = work.coresample("run", "--memory", "--engine", "ptrace", python, "-c", "pass", status=2)
    assert "--memory needs the agent" in done.stderr


def test_untouched_memory_is_told_from_resident(work, python):
    program = """
        import numpy as np
        freed, kept = np.zeros(10_000_000), np.zeros(10_000_000)  # @zeros
        half = np.zeros(10_000_000)  # @half
        half[:5_000_000] = 1
        ones = np.ones(10_000_000)  # @ones
        del freed
    """
    recording = work.record(python, work.write("main.py", program), options=MEMORY)
    untouched = recording.stacks("--metric", "peak").with_state("[untouched]")
    assert [untouched.under(f"*@{line}").seconds for line in ("zeros", "half", "ones")] == pytest.approx(
        [160, 40, 0], abs=8
    )
    assert re.search(r"main.py:2 .*(100|9\d)% untouched", section(recording.stderr, "Lines that held the peak"))


def test_growing_counts_only_the_growth(work, python):
    program = """
        block = bytearray()
        for _ in range(100_000):
            block += b"1234567890" * 100  # @grow
    """
    recording = work.record(python, work.write("main.py", program), options=MEMORY)
    # A bytearray takes up to an eighth more than it needs.
    assert 95 < megabytes(recording, "allocated", "*@grow") < 125
    assert 95 < megabytes(recording, "peak", "*@grow") < 115


def test_turnover_does_not_raise_the_peak(work, python):
    program = """
        rows = [None] * 100_000
        for turn in range(3_000_000):
            index = turn % 100_000
            rows[index] = bytes(367)  # @row
    """
    recording = work.record(python, work.write("main.py", program), options=MEMORY)
    peak = document(recording, "peak")
    # The standard error is 8%, and the greatest sum of samples would be too high by 25% on average.
    assert megabytes(recording, "peak", "*@row") == pytest.approx(40, rel=0.4)
    assert 4e6 < peak["margin_bytes"] < 9e6
    assert megabytes(recording, "allocated", "*@row") == pytest.approx(1200, rel=0.08)


def test_a_leak_is_named_among_temporaries_of_its_size_and_a_cache_is_not(work, python):
    program = """
        import time
        cache, history = {}, []
        for turn in range(150):
            cache[turn % 20] = b"c" * (1_000_000 + turn)  # @cache
            history.append(b"h" * (400_000 + turn))  # @leak
            for _ in range(100):
                b"t" * (400_000 + turn)  # @temporary
            time.sleep(0.004)
    """
    recording = work.record(python, work.write("main.py", program), options=MEMORY)
    assert re.findall(r"main.py:(\d+)", section(recording.stderr, "Likely leaks")) == ["5"], recording.stderr
    assert megabytes(recording, "retained", "*@leak") == pytest.approx(60, rel=0.3)
    assert megabytes(recording, "allocated", "*@temporary") == pytest.approx(6000, rel=0.15)
    assert megabytes(recording, "retained", "*@temporary") == 0


def test_memory_beside_the_heap_shows_under_resident(work, python):
    program = """
        import mmap, time
        def fill(megabytes):
            region = mmap.mmap(-1, megabytes * 1_000_000, flags=mmap.MAP_PRIVATE)
            for offset in range(0, len(region), 4096): region[offset] = 1
            return region
        large = fill(240)  # @large
        for _ in range(1_000_000): pass  # @idle
        small = fill(80)  # @small
        time.sleep(0.1)
    """
    recording = work.record(python, work.write("main.py", program), options=MEMORY)
    resident = recording.stacks("--metric", "resident")
    assert [resident.under(f"*@{line}").seconds for line in ("large", "idle", "small")] == pytest.approx(
        [240, 0, 80], abs=30
    )
    assert "The heap explains only" in recording.stderr


def test_a_dump_and_a_killed_program_say_who_holds_the_memory(work, python):
    program = """
        import os, sys
        def first(): return b"1" * 60_000_000
        def second(): return b"2" * 90_000_000
        for make in first, second:
            held = make()
            print(os.getpid(), flush=True)
            sys.stdin.readline()
    """
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    script = work.write("main.py", program)
    with work.start(work.tool, "run", "--memory", "-o", "all.csprof", python, script, **pipes, bufsize=0) as run:
        pid = int(run.stdout.readline())
        work.coresample("ctl", pid, "dump", "now.csprof")
        run.stdin.write(b"\n")
        run.stdout.readline()
        work.run("bash", "-c", f"kill -KILL {pid}")
        summary = run.stderr.read().decode()
    assert run.returncode == -signal.SIGKILL and "The program was killed" in summary
    for name, expected in [("now.csprof", [60, 0]), ("all.csprof", [0, 90])]:
        recording = Recording(work, work.folder / name, "", "")
        assert [megabytes(recording, "retained", it) for it in ("first", "second")] == pytest.approx(expected, abs=1)


def test_diff_and_annotate_follow_the_metric(work, python):
    script = work.write("main.py", "import sys\nblock = b'x' * int(sys.argv[1])\n")
    old, new = (work.record(python, script, size, options=MEMORY).path for size in (100_000_000, 150_000_000))
    assert "Larger by" in work.coresample("diff", old, new, "--metric=peak", "--fail-above=20", status=1).stdout
    assert "Smaller by" in work.coresample("diff", new, old, "--metric=peak", "--fail-above=20").stdout
    listing = work.coresample("annotate", new).stdout
    assert "Peak" in listing and re.search(r"15\d MB .* 15\d MB .*block = ", listing), listing
