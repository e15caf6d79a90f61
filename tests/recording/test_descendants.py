"""Every thread and every descendant is in the one recording."""

import pytest
from harness import require
from harness.comparison import build, report, unharmed

RATE = ["--rate", "1000"]
SPIN = """
    import time

    def spin(seconds):
        end = time.process_time() + seconds
        while time.process_time() < end:
            sum(range(2_000_000))
"""


@pytest.mark.parametrize("empty_environment", [0, 1])
def test_every_way_to_start_a_program(work, engine, empty_environment):
    recording = unharmed(
        work, build(work, "descendants.c"), "every_way", empty_environment, engine=engine, options=RATE
    )
    rows = report(work, recording.path, "--by", "process")["rows"]
    sampled = [row for row in rows if row["process"]["command"][1:2] == ["in_child"] and row["self"]["samples"] > 0]
    assert len({row["process"]["command"][-1] for row in sampled}) == 13


def test_native_threads_are_sampled_even_with_every_signal_reset_and_blocked(work, engine):
    stacks = unharmed(work, build(work, "descendants.c"), "threads", engine=engine, options=RATE).stacks()
    for function in "plain_thread", "deaf_thread", "c11_thread":
        assert stacks.share(function, "burn") > 0.15, stacks


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(work, python, engine, method):
    work.write("spinning.py", SPIN)
    script = """
        import multiprocessing, sys
        from spinning import spin

        def task(number):
            spin(0.2)
            return number * number

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print(pool.map(task, range(2)))
    """
    recording = unharmed(work, python, work.write("pool.py", script), method, engine=engine, options=RATE)
    assert recording.stacks().under("task", "spin").seconds > 0.2


def test_shell_wrapper_then_exec_with_a_static_child(work, python, engine):
    work.write("spinning.py", SPIN)
    work.compile("static.c", '#include <stdio.h>\nint main(void) { puts("static"); }', "-static", output="static")
    script = """
        import os, subprocess, sys
        from spinning import spin

        def before():
            spin(0.2)
            subprocess.run(["./static"])
            os.execve(sys.executable, [sys.executable, __file__, "again"], {})

        def after():
            spin(0.2)
            print("done")

        after() if sys.argv[1:] else before()
    """
    work.write("main.py", script)
    wrapper = work.write("wrapper", f"#!{require('bash')}\nsh -c 'env -i \"{python}\" main.py; exit $?' | cat\n")
    wrapper.chmod(0o755)
    stacks = unharmed(work, wrapper, engine=engine, options=RATE).stacks()
    assert stacks.under("before", "spin").seconds > 0.1 and stacks.under("after", "spin").seconds > 0.1, stacks


def test_the_timer_is_chosen_under_seccomp(work, python):
    work.write("main.py", SPIN + "\n    spin(0.3)\n    print('done')")
    recording = unharmed(work, python, "main.py", prefix=work.confined(seccomp=True))
    summary = report(work, recording.path)
    assert summary["runs"][0]["engine"] == "timer"
    assert any("perf events are not allowed" in note for note in summary["notes"])
    assert recording.stacks().share("<module>", "spin") > 0.5

    refused = work.run(*work.confined(seccomp=True), work.tool, "run", "--engine", "perf", "echo", "ran", status=2)
    assert refused.stdout == "" and "--engine timer" in refused.stderr


def test_the_version_that_a_kernel_reports_is_not_believed(work):
    command = [work.tool, "run", "-o", "true.csprof", "true"]
    notes = []
    for prefix in [], [require("setarch"), "--uname-2.6"]:
        work.run(*prefix, *command)
        notes.append([note for note in report(work, "true.csprof")["notes"] if "Kernel time" in note])
    assert notes[0] == notes[1]
