"""Signals for coresample are the program's, which gets each once; and the shell's job control works."""

import contextlib
import fcntl
import os
import pty
import signal
import subprocess
import termios
from pathlib import Path

import pytest

# Takes signals one by one, so that none can hide behind another. The last real-time signal is taken last.
LISTENER = """
    import signal, sys

    def busy():
        sum(range(10**7))

    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    busy()
    print("ready", flush=True)
    while (number := signal.sigwait(signal.valid_signals())) != signal.SIGRTMAX:
        print(int(number), flush=True)
"""
SLEEPER = """
    import os, sys

    def busy():
        sum(range(10**7))

    busy()
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        exec(line)
"""


@pytest.fixture
def launch(work, python):
    """Starts a script under coresample, as the leader of a process group."""
    started = []

    def launch(script, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1} | options
        if "start_new_session" not in options:
            options["process_group"] = 0
        started.append(
            work.start(work.tool, "run", "-qo", "out.csprof", python, work.write("main.py", script), **options)
        )
        return started[-1]

    yield launch
    for tool in started:
        if tool.poll() is None:
            os.killpg(tool.pid, signal.SIGKILL)
            tool.wait()


@contextlib.contextmanager
def terminal():
    """The keyboard, and the options that make the terminal a process's own."""
    keyboard, device = pty.openpty()
    with open(keyboard, "wb", 0) as keys, open(device, "rb", 0):
        yield (
            keys,
            {"stdin": device, "start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)},
        )


def rest_of(tool):
    """What a listener still gets. This signal follows all earlier ones through coresample."""
    tool.send_signal(signal.SIGRTMAX)
    rest = tool.stdout.read().split()
    assert tool.wait() == 0
    return rest


def has_profile(work):
    return work.stacks("out.csprof").under("busy").seconds > 0


def test_ctrl_c_ends_the_program_as_usual_and_leaves_a_profile(work, launch):
    with terminal() as (keys, options):
        tool = launch(
            SLEEPER.replace("for line in sys.stdin", "while line := 'pass'"), stderr=subprocess.PIPE, **options
        )
        tool.stdout.readline()
        keys.write(b"\x03")
        assert tool.stderr.read().count("KeyboardInterrupt") == 1
        assert tool.wait() == -signal.SIGINT
    assert has_profile(work)


def test_keys_reach_the_program_once(work, launch):
    with terminal() as (keys, options):
        tool = launch(LISTENER, **options)
        tool.stdout.readline()
        for key, number in [(b"\x03", signal.SIGINT), (b"\x1c", signal.SIGQUIT), (b"\x1a", signal.SIGTSTP)] * 5:
            keys.write(key)
            assert int(tool.stdout.readline()) == number
        assert rest_of(tool) == []
    assert has_profile(work)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_signals_reach_the_program_once(work, launch, send):
    tool = launch(LISTENER)
    tool.stdout.readline()
    for number in sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGRTMAX}):
        send(tool.pid, number)
        assert int(tool.stdout.readline()) == number
    assert rest_of(tool) == []
    assert has_profile(work)


@pytest.mark.parametrize("pattern", [b"coresample run", b"main.py"])
def test_a_signal_for_each_process_that_matches_a_pattern_arrives_once(launch, pattern):
    """As `pkill -f` sends it, but only among this test's processes."""
    tool = launch(LISTENER)
    tool.stdout.readline()
    family = [tool.pid]
    for _ in "recorder", "program":
        family.append(int(Path(f"/proc/{family[-1]}/task/{family[-1]}/children").read_text()))
    matching = [pid for pid in family if pattern in Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ")]
    # In this order the outcome does not depend on timing.
    for pid in reversed(matching):
        os.kill(pid, signal.SIGRTMIN)
    assert rest_of(tool) == [str(int(signal.SIGRTMIN))]


def test_a_burst_for_the_group_is_not_multiplied(launch):
    tool = launch(LISTENER)
    tool.stdout.readline()
    for _ in range(200):
        os.killpg(tool.pid, signal.SIGINT)
        assert int(tool.stdout.readline()) == signal.SIGINT
    assert rest_of(tool) == []


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_fatal_signal_leaves_a_profile(work, launch, send, number):
    tool = launch(SLEEPER.replace("for line in sys.stdin", "while line := 'pass'"))
    tool.stdout.readline()
    send(tool.pid, number)
    assert tool.wait() == -number
    assert has_profile(work)


def test_a_program_in_a_group_of_its_own_still_gets_the_groups_signals(launch):
    tool = launch(SLEEPER)
    tool.stdout.readline()
    print("os.setpgid(0, 0); print(flush=True)", file=tool.stdin)
    tool.stdout.readline()
    os.killpg(tool.pid, signal.SIGTERM)
    assert tool.wait() == -signal.SIGTERM


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGTTIN])
@pytest.mark.parametrize("receiver", ["group", "coresample", "program"])
def test_the_job_stops_and_continues_with_the_program(work, launch, receiver, number):
    tool = launch(SLEEPER)
    program = int(tool.stdout.readline())
    target = {"group": -tool.pid, "coresample": tool.pid, "program": program}[receiver]
    os.kill(target, number)
    assert os.WSTOPSIG(os.waitpid(tool.pid, os.WUNTRACED)[1]) == number
    assert Path(f"/proc/{program}/stat").read_text().rpartition(") ")[2].startswith("T")
    os.kill(target, signal.SIGCONT)
    assert tool.communicate("print('running')")[0] == "running\n"
    assert tool.returncode == 0 and has_profile(work)


def test_a_program_that_stops_itself_and_is_killed(launch):
    tool = launch(SLEEPER)
    program = int(tool.stdout.readline())
    print(f"os.kill(os.getpid(), {signal.SIGSTOP})", file=tool.stdin)
    assert os.WSTOPSIG(os.waitpid(tool.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
    os.kill(program, signal.SIGKILL)
    assert tool.wait() == -signal.SIGKILL
