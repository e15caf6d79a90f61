"""Starting, stopping, resetting and copying a recording while the program goes on."""

import os
import socket
from pathlib import Path

import pytest


@pytest.fixture(params=["run", "run --clock wall", "attach"])
def record(request, running):
    """Starts a recording, and returns its target, the pid of coresample, and a call that ends it."""

    def record(*options):
        command, *more = request.param.split()
        if command == "attach":
            request.getfixturevalue("perf_events")
            target = running.obedient()
            attachment = running.attach(target.pid, *options)
            return target, attachment.recorder.pid, attachment.detach
        target = running.obedient(prefix=[running.work.tool, "run", *more, *options, "-o", "out.csprof", "--"])
        return target, target.process.pid, lambda: (target.finish(), running.work.stacks("out.csprof"))[1]

    return record


def functions(stacks):
    return [name for name in ("first", "second", "third") if stacks.under(name, "burn").seconds > 0]


def test_only_what_lies_between_start_and_stop_is_recorded(work, record):
    target, tool, finish = record("--paused")
    target.do("first(0.3)")
    assert work.coresample("ctl", target.pid, "status").stdout == "paused\n"
    work.coresample("ctl", target.pid, "start")
    assert work.coresample("ctl", tool, "status").stdout == "sampling\n"
    target.do("second(0.3)")
    work.coresample("ctl", tool, "stop")
    target.do("third(0.3)")
    stacks = finish()
    assert functions(stacks) == ["second"] and stacks.under("second").seconds > 0.2
    assert "[lost]" not in stacks.names, stacks


def test_dump_and_reset(work, record):
    target, tool, finish = record()
    target.do("first(0.2)")
    work.coresample("ctl", tool, "dump", "one.csprof")
    work.coresample("ctl", tool, "reset")
    target.do("second(0.2)")
    work.coresample("ctl", target.pid, "dump", "two.csprof")
    target.do("third(0.2)")
    assert functions(finish()) == ["second", "third"]
    assert [functions(work.stacks(name)) for name in ("one.csprof", "two.csprof")] == [["first"], ["second"]]
    assert "cut short" not in work.coresample("report", "one.csprof").stdout


def test_a_recording_is_read_while_it_grows_and_is_not_overwritten_by_its_dump(running):
    work = running.work
    target = running.obedient(prefix=[work.tool, "run", "-o", "out.csprof", "--"])
    target.do("first(0.2)")
    assert "the recording itself" in work.coresample("ctl", target.pid, "dump", "out.csprof", status=2).stderr
    work.coresample("ctl", target.pid, "dump", "so-far.svg")
    assert functions(work.stacks("out.csprof")) == ["first"] and "burn" in (work.folder / "so-far.svg").read_text()
    target.finish()


def test_delay_and_duration(running):
    work = running.work
    target = running.obedient(prefix=[work.tool, "run", "--delay", "0.2", "--duration", "1", "-o", "out.csprof", "--"])
    target.do("background(first, 1000)")
    while work.coresample("ctl", target.pid, "status").stdout != "paused\n" or not work.stacks("out.csprof").rows:
        pass
    target.do("second(0.2)")
    target.finish()
    stacks = work.stacks("out.csprof")
    assert "second" not in functions(stacks) and stacks.seconds < 1.5, stacks
    assert work.stacks("out.csprof", "--from", "0.19").seconds == stacks.seconds


def test_a_process_without_a_recording_gets_a_clear_error(running):
    assert "no recording covers it" in running.work.coresample("ctl", running.obedient().pid, "stop", status=2).stderr
    assert "no such process" in running.work.coresample("ctl", 2**30, "stop", status=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as two users")
def test_only_the_same_user_can_steer(running):
    work = running.work
    target = running.obedient(prefix=[*work.confined(), work.tool, "run", "--"])
    assert "only that user" in work.coresample("ctl", target.pid, "stop", status=2).stderr

    names = [line.split(" @")[-1] for line in Path("/proc/net/unix").read_text().splitlines()]
    (name,) = {name for name in names if name.startswith("coresample/") and f"/{target.process.pid}/" in name}
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"\0{name}")
        with pytest.raises((ConnectionError, EOFError)):
            client.sendall(b"stop\n")
            if not client.recv(100):
                raise EOFError
    assert work.run(*work.confined(), work.tool, "ctl", target.pid, "status").stdout == "sampling\n"
    target.finish()
