"""Whatever befalls the recorder or the disk, the program runs on and the recording keeps what it can."""

import contextlib
import os
import random
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import ROOT, require
from harness.comparison import EVERYTHING, report

# Works until its input ends, and answers each line with its CPU time.
WORKER = """
    import os, select, sys, time

    def busy():
        sum(range(500_000))

    print(os.getpid(), os.getppid(), flush=True)
    while not select.select([0], [], [], 0)[0] or sys.stdin.readline() and not print(time.process_time(), flush=True):
        busy()
    os.system("echo child")
    sys.exit(5)
"""
HEARTBEAT = """
    #include <poll.h>
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
        while (poll(&(struct pollfd){0, POLLIN}, 1, 0) == 0)
            for (volatile int turn = 0; turn < 10000; turn++) {}
        for (volatile int turn = 0; turn < 5000000; turn++) {}
        return system("echo alive") + 5;
    }
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "bufsize": 1}


@pytest.fixture
def worker(work, python):
    def worker(*options, prefix=()):
        tool = work.start(
            *prefix, work.tool, "run", "-qo", "out.csprof", *options, python, work.write("main.py", WORKER), **PIPES
        )
        return tool, *map(int, tool.stdout.readline().split())

    return worker


def cpu_seconds(tool):
    print(file=tool.stdin)
    return float(tool.stdout.readline())


def let_work(tool, seconds):
    end = cpu_seconds(tool) + seconds
    while (now := cpu_seconds(tool)) < end:
        time.sleep(0.02)
    return now


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def recorder_of(pid):
    """A child that probes the kernel's timers comes and goes before it."""
    while True:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{(child := first_child(pid))}/comm").read_text() == "csprof-recorder\n":
                return child


def first_child(pid):
    while not (found := children(pid)):
        time.sleep(0.0002)
    return found[0]


def test_the_recorder_is_killed_at_random_moments(work, engine):
    program, moments = work.compile("heartbeat.c", HEARTBEAT, output="heartbeat"), random.Random(1)
    for _ in range(200 if EVERYTHING else 15):
        tool = work.start(
            work.tool, "run", "-qo", "out.csprof", "--engine", engine, "--rate", "20000", program, **PIPES
        )
        recorder = recorder_of(tool.pid)
        first_child(recorder)
        time.sleep(moments.random() ** 3 * 0.3)
        os.kill(recorder, signal.SIGKILL)
        output, errors = tool.communicate("", timeout=120)
        assert (output, tool.returncode) == ("alive\n", 5)
        assert errors.count("\n") == 1 and "the recorder was killed" in errors


def test_a_killed_recorder_leaves_a_readable_recording(work, worker, engine):
    tool, _, recorder = worker("--engine", engine)
    # The file is read while it grows, so that a slow machine only makes the test longer.
    while "busy" not in work.coresample("report", "--tree", "out.csprof", status=None).stdout:
        let_work(tool, 0.2)
    os.kill(recorder, signal.SIGKILL)
    let_work(tool, 0.1)
    tool.terminate()
    assert tool.wait() == -signal.SIGTERM
    assert work.stacks("out.csprof").under("<module>", "busy").seconds > 0
    assert any("recorder was killed" in note or "cut short" in note for note in report(work, "out.csprof")["notes"])


def test_a_killed_waiter_harms_neither_program_nor_recording(work, worker):
    tool, _, _ = worker()
    tool.kill()
    seconds = let_work(tool, 0.3)
    assert tool.communicate("") == ("child\n", "")
    assert work.stacks("out.csprof").seconds > 0.7 * seconds


def test_a_killed_program_loses_nothing(work, worker, engine):
    tool, program, _ = worker("--engine", engine)
    seconds = let_work(tool, 0.5)
    os.kill(program, signal.SIGKILL)
    assert tool.wait() == -signal.SIGKILL
    stacks = work.stacks("out.csprof")
    assert stacks.seconds > 0.7 * seconds and stacks.share("<module>") > 0.5


def test_a_stalled_recorder_costs_samples_but_never_blocks_the_program(work, worker, perf_events):
    # A limit on file sizes makes the rings small.
    tool, _, recorder = worker("--rate", "5000", prefix=["sh", "-c", 'ulimit -f 20000; exec "$@"', "sh"])
    let_work(tool, 0.2)
    os.kill(recorder, signal.SIGSTOP)
    try:
        seconds = let_work(tool, 1)
    finally:
        os.kill(recorder, signal.SIGCONT)
    assert tool.communicate("") == ("child\n", "") and tool.returncode == 5
    stacks = work.stacks("out.csprof")
    assert stacks.with_state("[lost]").seconds > 0.3 and stacks.seconds > 0.7 * seconds, stacks


@pytest.mark.parametrize("room_returns", [False, True])
def test_a_full_disk(work, python, room_returns):
    private = [require("unshare"), "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if work.run(*private, "true", status=None).returncode != 0:
        pytest.skip("needs mount namespaces")
    script = """
        import os, sys, time

        def before():
            while os.path.getsize("disk/out.csprof") < 1000:
                sum(range(20_000))

        before()
        os.system("cat /dev/zero >disk/filler 2>/dev/null")
        # Its source cannot fit into the recording's last block.
        with open("late.py", "w") as file:
            file.write(f"# {os.urandom(50_000).hex()}\\n")
            file.write("def after(end):\\n while time.process_time() < end: sum(range(10**6))")
        exec(compile(open("late.py").read(), "late.py", "exec"))
        after(time.process_time() + 1)
        if sys.argv[1] == "True":
            os.remove("disk/filler")
        print(time.process_time())
    """
    (work.folder / "disk").mkdir()
    shell = 'mount -t tmpfs -o size=2m none disk && "$@" && cp disk/out.csprof .'
    command = [work.tool, "run", "-qo", "disk/out.csprof", python, work.write("main.py", script), room_returns]
    done = work.run(*private, "sh", "-c", shell, "sh", *command)
    stacks = work.stacks("out.csprof")
    assert stacks.seconds > 0.7 * float(done.stdout)
    if room_returns:
        assert done.stderr == "" and stacks.under("after").seconds > 0.7
    else:
        assert done.stderr.count("\n") == 1 and "no space left" in done.stderr
        assert stacks.with_state("[lost]").seconds > 0.7


def test_an_output_that_nobody_reads_never_blocks_the_program(work, python):
    os.mkfifo(work.folder / "pipe")
    reader = os.open(work.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    work.write("main.py", f"# {os.urandom(200_000).hex()}\n" + "print(sum(range(10**8)), flush=True)")
    tool = work.start(work.tool, "run", "-qo", "pipe", python, "main.py", **PIPES)
    assert tool.stdout.readline() == "4999999950000000\n"
    select.select([reader], [], [])
    os.close(reader)
    assert "broken pipe" in tool.communicate("")[1] and tool.returncode == 0


STORED = ROOT / "tests/recordings/version-1.csprof"


def test_a_recording_of_format_version_1_still_reads(work):
    assert STORED.read_bytes()[:12] == b"CSPROF\r\n\x01\0\0\0"
    work.coresample("export", STORED, "--format", "folded", "-o", "out.folded")
    lines = [
        sorted(path.read_text().splitlines()) for path in (work.folder / "out.folded", STORED.with_suffix(".folded"))
    ]
    assert lines[0] == lines[1]
    assert "total += step * step;" in work.coresample("annotate", STORED).stdout


def test_a_recording_from_aarch64_reads_on_any_processor(work):
    text = work.coresample("annotate", "--asm", STORED.with_name("aarch64.csprof")).stdout
    assert re.search(r"x = 1 \+ 1 / x; .* scalar math", text), text
    assert re.search(r"36.2% .* 7d0 +fdiv +d0, d31, d0\n", text) and re.search(r"b.ne +0x7d0", text), text


@pytest.mark.parametrize("command", [["report"], ["annotate"], ["export", "--format", "html", "-o", "out.html"]])
def test_a_bad_recording_gives_what_is_intact_or_one_sentence(work, command):
    good = STORED.read_bytes()
    refused = {
        b"": "is empty",
        b"\x7fELF" + good: "is not a coresample recording",
        good[:8] + b"\xff" + good[9:]: "upgrade coresample",
        good[:20]: "cut or damaged",
        good[:12] + b"\xff" * 64: "cut or damaged",
    }
    for contents, words in refused.items():
        (work.folder / "bad.csprof").write_bytes(contents)
        errors = work.coresample(*command, "bad.csprof", status=2).stderr
        assert errors.count("\n") == 1 and words in errors
    for contents, words in [(good[:-9], "cut short"), (good[:-9] + bytes(9), "damaged")]:
        (work.folder / "bad.csprof").write_bytes(contents)
        work.coresample(*command, "bad.csprof")
        summary = report(work, "bad.csprof")
        assert summary["samples"] > 0 and any(words in note for note in summary["notes"])
