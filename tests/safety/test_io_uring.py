"""`io_uring_enter` raises a CPU timer's signal before it waits, unlike any other system call."""

import pytest
from harness import Workspace
from harness.comparison import build, report, scenarios, unharmed
from harness.cpu import by_cpu

UNAVAILABLE = 77


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("uring"))
    built = build(work, "uring.c")
    trial = work.run(built, "waits_that_time_out", status=None)
    if trial.returncode == UNAVAILABLE or "wrong = 0" not in trial.stdout:
        pytest.skip("needs the io_uring of Linux 5.11 or later")
    return built


@pytest.mark.parametrize("scenario", scenarios("uring.c"))
def test_no_wait_ends_early(work, program, engine, scenario):
    others = by_cpu(x86_64=["second ring"], aarch64=[])
    assert unharmed(work, program, scenario, *others, engine=engine).stdout == "early = 0\nwrong = 0\n"


def test_a_wait_on_one_of_two_rings_is_finished_or_a_note_says_why_not(work, program):
    recording = work.record(program, "plain_waits", "second ring", engine="timer")
    is_noted = "only if the process has a single ring" in recording.stderr
    assert is_noted == by_cpu(x86_64=False, aarch64=True)
    assert is_noted or recording.stdout == "early = 0\nwrong = 0\n"


def test_the_kernel_time_is_counted_and_the_note_says_why_it_has_no_line(work, program, engine):
    recording = work.record(program, "plain_waits", engine=engine)
    assert recording.stacks().with_state("[kernel]").seconds > 0
    notes = report(work, recording.path)["notes"]
    assert sum("Kernel time has no line in threads that wait on io_uring" in note for note in notes) == 1
    assert not any("start and exit" in note for note in notes), notes


def test_another_call_with_such_registers_is_not_taken_for_a_wait(work, engine):
    """`lseek` ignores its fourth argument, which here has the flags of a wait on a registered ring."""
    source = """
        #include <fcntl.h>
        #include <sys/syscall.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) {
            int file = open("empty", O_CREAT | O_RDONLY, 0600);
            while (clock() < 400000) for (int turn = 0; turn < 9999; turn++) syscall(SYS_lseek, file, 7, SEEK_END, 17);
        }
    """
    recording = work.record(work.compile("seek.c", source, output="seek"), engine=engine)
    assert "io_uring" not in recording.stderr and recording.stacks().under("main").with_state("[kernel]").seconds > 0
