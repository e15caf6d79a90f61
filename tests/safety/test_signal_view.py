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


@pytest.mark.parametrize(
    "setup",
    [
        "signal.signal(signal.SIGURG, print)",
        "signal.signal(signal.SIGURG, print); signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())",
    ],
    ids=["handled", "handled and blocked"],
)
def test_a_program_that_takes_the_signal_is_still_sampled(work, python, engine, setup):
    script = f"""
        import os, signal, threading, time

        def burn():
            end = time.thread_time() + 0.3
            while time.thread_time() < end:
                sum(range(200_000))

        def before(): burn()
        def after(): burn()
        def in_thread(): burn()
        def in_child(): burn()

        before()
        {setup}
        after()
        if os.fork() == 0:
            in_child()
            os._exit(0)
        os.wait()
        threading.Thread(target=in_thread).start()
    """
    recording = work.record(python, work.write("main.py", script), engine=engine)
    stacks = recording.stacks()
    assert recording.stdout == ""
    for function in "before", "after", "in_thread", "in_child":
        assert stacks.under(function).seconds == pytest.approx(0.3, rel=0.5), stacks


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
