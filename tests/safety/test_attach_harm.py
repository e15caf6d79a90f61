"""A process cannot tell that it is traced, and is left as it was found."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from harness import Workspace
from harness.comparison import EVERYTHING, build, unharmed

pytestmark = pytest.mark.usefixtures("perf_events")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(Workspace(tmp_path_factory.mktemp("impatient")), "impatient.c")


@pytest.fixture
def impatient(running, program):
    process = running.start(program)
    assert process.stdout.readline() == "0\n"
    return process


def tell(process, letter):
    process.stdin.write(letter)
    process.stdin.flush()


def assert_no_failure(process):
    assert process.stdout.readline() == "0\n", process.communicate()[1]


def status(pid, name):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())[name]


@pytest.mark.parametrize("options", [["--clock", "cpu"], ["--clock", "wall"], ["--engine", "timer"]])
def test_calls_go_on_when_children_exit_and_signals_are_ignored(running, impatient, options):
    attachment = running.attach(impatient.pid, "--rate", "2000", *options)
    for letter in "chi":
        tell(impatient, letter)
        assert_no_failure(impatient)
    assert attachment.detach().under("main", "one_round").seconds > 0
    assert ("can cut a large read" in attachment.said) == ("timer" in options)


@pytest.mark.parametrize("clock", ["cpu", "wall"])
def test_detaching_and_killing_the_recorder_go_unnoticed(running, impatient, clock):
    tell(impatient, "u")
    moments = random.Random(1)
    for turn in range(200 if EVERYTHING else 10):
        attachment = running.attach(impatient.pid, "--rate", "5000", "--clock", clock)
        time.sleep(moments.uniform(0, 0.05))  # This chooses the moment; nothing waits for it.
        attachment.recorder.send_signal(signal.SIGKILL if turn % 2 else signal.SIGINT)
        attachment.recorder.communicate()
        assert status(impatient.pid, "TracerPid") == "0"
    tell(impatient, ".")
    assert_no_failure(impatient)


def test_a_stopped_process_stays_stopped_until_it_is_continued(running):
    target = running.obedient()
    attachment = running.attach(target.pid, "--clock", "wall")
    os.kill(target.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, target.pid, os.WSTOPPED)
    target.tell("first(0.1)")
    attachment.detach()
    assert "[stopped]" in running.work.coresample("stacks", target.pid).stdout
    assert status(target.pid, "State")[0] in "TR" and status(target.pid, "TracerPid") == "0"

    attachment = running.attach(target.pid)
    os.kill(target.pid, signal.SIGCONT)
    assert target.hear() == "None"
    assert attachment.detach().under("first").seconds > 0.03


def test_its_signals_arrive_and_its_parent_gets_its_status(running):
    target = running.obedient("import signal\nseen = []\nsignal.signal(signal.SIGURG, lambda *_: seen.append(1))")
    attachment = running.attach(target.pid, "--rate", "2000")
    assert target.do("first(0.1), os.kill(os.getpid(), signal.SIGURG), first(0.1), seen").endswith("[1])")
    os.kill(target.pid, signal.SIGTERM)
    assert target.process.wait() == -signal.SIGTERM
    assert attachment.wait().under("first").seconds > 0.1


@pytest.mark.parametrize(
    "options", [["--engine", "ptrace"], ["--engine", "ptrace", "--clock", "wall"], ["--clock", "wall"]], ids=" ".join
)
def test_native_stress(work, options):
    stress = build(work, "stress.c", "-Wl,-z,now")
    for scenario, count in ("calls_are_never_cut_short", 20), ("fork_storm", 50), ("short_threads", 1000):
        engine, rest = (options[1], options[2:]) if "ptrace" in options else ("auto", options)
        unharmed(work, stress, scenario, count, engine=engine, options=["--rate", "5000", *rest])
