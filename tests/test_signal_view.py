"""The program keeps its own view of the signals that the agent uses."""

import signal

import pytest
from harness import Workspace
from harness.comparison import build, scenarios, unharmed


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(Workspace(tmp_path_factory.mktemp("view")), "signal_view.c")


@pytest.mark.parametrize("scenario", scenarios("signal_view.c"))
def test_view_equals_a_bare_run(work, program, engine, scenario):
    unharmed(work, program, scenario, engine=engine, status=-signal.SIGSEGV if scenario == "faults" else 0)


def test_what_the_parent_blocked_and_ignored_is_inherited(work, program):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
        for number in signal.SIGURG, signal.SIGPIPE, signal.SIGCHLD:
            signal.signal(number, signal.SIG_IGN)

    recording = unharmed(work, program, "state", preexec_fn=prepare)
    assert recording.stdout.count("ignored") == 3 and "blocked() = 1" in recording.stdout


@pytest.mark.parametrize(
    "crash, number",
    [
        ("ctypes.string_at(8)", signal.SIGSEGV),
        ("faulthandler._stack_overflow()", signal.SIGSEGV),
        ("os.abort()", signal.SIGABRT),
    ],
)
def test_faulthandler_reports_a_crash(work, python, engine, crash, number):
    code = f"import ctypes, faulthandler, os\nsum(range(10**7))\n{crash}"
    recording = work.record(python, "-X", "faulthandler", "-c", code, engine=engine, status=-number)
    assert recording.stderr.count("Fatal Python error") == 1
    assert 'File "<string>", line 3' in recording.stderr
    assert recording.stacks().under("<module>").seconds > 0
