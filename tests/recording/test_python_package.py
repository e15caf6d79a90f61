"""`coresample.profile()` and regions, in processes that were started with `run` and without."""

import ctypes
import json
import os
import select
import signal
import subprocess

import pytest
from harness import ROOT, interpreter

from recording.test_ranks import mpirun

PIDFD_OPEN = 434
PACKAGE = {"PYTHONPATH": str(ROOT / "python")}
COMMON = """
    import os, sys, threading, time
    import coresample

    def burn(seconds):
        end = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) + seconds
        while time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) < end:
            sum(range(20000))
"""


def write(work, program):
    work.write("common.py", COMMON)
    return work.write("main.py", "\n        from common import *" + program)


def run(work, python, program, prefix=(), **options):
    return work.run(*prefix, python, write(work, program), env=PACKAGE, **options)


def about(seconds):
    return pytest.approx(seconds, rel=0.4)


@pytest.mark.parametrize("version", ["3.6", "3.10", "3.12", "3.14t", "3.15", "pypy3.9"])
def test_a_block_has_all_of_its_time_and_no_other(work, version):
    program = """
        burn(0.2)  # @before
        with coresample.profile() as p:
            burn(0.3)  # @inside
        burn(0.1)  # @after
        p.save("block.csprof")
        print(p)
    """
    done = run(work, interpreter(version), program)
    stacks = work.stacks("block.csprof")
    assert stacks.seconds == about(0.3)
    assert stacks.share("<module>@inside", "burn") > 0.85, stacks
    assert stacks.under("<module>@before").seconds == stacks.under("<module>@after").seconds == 0
    assert "Hottest" in done.stdout and "common.py" in done.stdout and done.stderr == ""


@pytest.mark.parametrize("seccomp", [False, True])
def test_threads_old_and_new_are_sampled_and_sleepers_left_alone(work, python, seccomp):
    program = """
        import ctypes, select
        go, (reader, writer), results = threading.Event(), os.pipe(), []
        def old():
            go.wait()
            burn(0.3)
        def new():
            burn(0.3)
        def sleeper():
            results.append(ctypes.CDLL(None).poll((ctypes.c_int * 2)(reader, select.POLLIN), 1, -1))
        threads = [threading.Thread(target=work) for work in (sleeper, old, new)]
        threads[0].start(), threads[1].start()
        with coresample.profile() as p:
            go.set(), threads[2].start()
            threads[1].join(), threads[2].join()
        os.write(writer, b"x"), threads[0].join()
        p.save("block.csprof")
        print(results, p)
    """
    done = run(work, python, program, work.confined(ROOT / "python", seccomp=seccomp))
    stacks = work.stacks("block.csprof")
    assert done.stdout.startswith("[1] ") and ("timer engine" in done.stdout or not seccomp)
    assert stacks.under("old", "burn").seconds == about(0.3) and stacks.under("new", "burn").seconds == about(0.3)
    assert stacks.whole().share_of(stacks) > 0.85, stacks


def test_a_block_leaves_nothing_behind(work, python):
    program = """
        import signal, subprocess, warnings, _posixsubprocess
        def state():
            status = [line for line in open("/proc/self/status") if line.startswith(("Threads", "SigBlk", "SigIgn"))]
            rings = [line for line in open("/proc/self/maps") if "memfd:coresample" in line]
            hooks = _posixsubprocess.fork_exec, os.posix_spawn, list(warnings.filters)
            return status, rings, hooks, dict(os.environ), os.listdir("/proc/self/fd"), sorted(os.listdir("."))
        before = state()
        for _ in range(3):
            with coresample.profile():
                burn(0.02)
        assert state() == before, (before, state())
        try:
            os.wait()
        except ChildProcessError:
            print("no children")
    """
    assert run(work, python, program).stdout == "no children\n"


def test_the_programs_own_handlers_go_on_working(work, python):
    program = """
        import ctypes, faulthandler, signal
        calls = []
        faulthandler.enable()
        signal.signal(signal.SIGURG, lambda *_: calls.append("first"))
        with coresample.profile() as p:
            burn(0.1), signal.raise_signal(signal.SIGURG)
            signal.signal(signal.SIGURG, lambda *_: calls.append("second"))
            burn(0.2), signal.raise_signal(signal.SIGURG)  # @later
        signal.raise_signal(signal.SIGURG)
        p.save("block.csprof")
        print(*calls, flush=True)
        coresample.start(), burn(0.02)
        ctypes.string_at(8)
    """
    done = run(work, python, program, status=-signal.SIGSEGV)
    assert done.stdout == "first second second\n" and "Segmentation fault" in done.stderr
    assert work.stacks("block.csprof").under("<module>@later").seconds == about(0.2)


def test_blocks_start_and_stop_among_threads_that_come_and_go(work):
    program = """
        is_over = False
        def churn():
            while not is_over:
                thread = threading.Thread(target=burn, args=[0.003])
                thread.start(), thread.join()
        def blocks():
            for _ in range(4):
                with coresample.profile(rate=10000), coresample.region("all"):
                    burn(0.01)
        threads = [threading.Thread(target=work) for work in (churn, churn, blocks, blocks)]
        [thread.start() for thread in threads]
        threads[2].join(), threads[3].join()
        is_over = True
    """
    assert run(work, interpreter("3.14t"), program).stderr == ""


@pytest.mark.parametrize(("version", "method"), [("3.12", "fork"), ("3.12", "spawn"), ("3.14", "subprocess")])
def test_children_are_part_of_the_block(work, version, method):
    program = f"""
        import multiprocessing, subprocess, warnings
        def child():
            burn(0.3)
        if sys.argv[1:]:
            child()
        elif __name__ == "__main__":
            warnings.simplefilter("error")
            with coresample.profile() as p:
                if {method!r} == "subprocess":
                    subprocess.run([sys.executable, "main.py", "child"], close_fds=False, check=True)
                else:
                    process = multiprocessing.get_context({method!r}).Process(target=child)
                    process.start(), process.join()
            p.save("block.csprof")
    """
    assert run(work, interpreter(version), program).stderr == ""
    assert work.stacks("block.csprof").under("child", "burn").seconds == about(0.3)


def test_a_block_says_what_only_run_could_give(work):
    program = """
        with coresample.profile() as p:
            os.system(sys.executable + " -c 'import common; common.burn(0.3)'")
            total = 0
            for n in range(50_000_000):
                total += n % 7
        print(p)
    """
    said = " ".join(run(work, interpreter("pypy3.9"), program).stdout.split())
    assert "of CPU time that is not in this profile" in said and "`coresample run --paused`" in said


NESTED = """
        @coresample.region("solve")
        def solve():
            burn(0.2)
        with coresample.region("setup"):
            burn(0.2)  # @before
        coresample.start()
        burn(0.2)  # @outer
        with coresample.profile() as inner:
            solve()  # @inner
        coresample.stop().save("outer.csprof")
        inner.save("inner.csprof")
        print(inner)
"""


@pytest.mark.parametrize("how", ["alone", "run", "run --paused"])
def test_blocks_nest_and_reports_choose_regions(work, python, how):
    prefix = [] if how == "alone" else [work.tool, *how.split(), "-o", "all.csprof"]
    done = run(work, python, NESTED, prefix)
    outer, inner = work.stacks("outer.csprof"), work.stacks("inner.csprof")
    assert outer.under("<module>@outer").seconds == about(0.2) and outer.under("<module>@before").seconds == 0
    for solving in inner, work.stacks("outer.csprof", "--region", "solve"):
        assert solving.seconds == about(0.2) and solving.share("<module>@inner", "solve") > 0.85, solving
    assert "Hottest" in done.stdout and "no end" not in done.stdout
    if prefix:
        assert work.stacks("all.csprof").under("<module>@before").seconds == (0 if "paused" in how else about(0.2))
        assert work.stacks("all.csprof", "--region", "solve").seconds == about(0.2)
    if how == "run":
        assert work.stacks("all.csprof", "--region", "setup").share("<module>@before") > 0.85


def test_each_rank_of_an_mpi_job_has_its_own_blocks(work, python):
    program = """
        from mpi4py import MPI
        with coresample.profile():
            with coresample.profile() as p:
                burn(0.2)
        p.save(f"{MPI.COMM_WORLD.rank}.csprof")
    """
    run(work, python, program, mpirun(2))
    assert work.stacks("1.csprof", "0.csprof", "--rank", 1).under("burn").seconds == about(0.2)


def test_the_wall_clock_sees_waits_that_began_before_the_block(work, python):
    program = """
        def idle():
            time.sleep(1000)  # @idle
        threading.Thread(target=idle, daemon=True).start()
        time.sleep(0.1)
        with coresample.profile(clock="wall") as p:
            began = time.monotonic()
            time.sleep(0.4)  # @sleep
            print(time.monotonic() - began)
        p.save("block.csprof")
    """
    seconds = float(run(work, python, program).stdout)
    stacks = work.stacks("block.csprof")
    assert stacks.under("<module>@sleep").seconds == about(seconds), stacks
    assert stacks.under("idle@idle").seconds == about(seconds), stacks


def test_a_thread_that_wakes_within_a_block_stays_one_thread(work, python):
    program = """
        def late():
            go.wait()
            burn(0.1)
        go, thread = threading.Event(), threading.Thread(target=late, daemon=True)
        thread.start()
        with coresample.profile(clock="wall") as p:
            time.sleep(0.4)
            go.set(), thread.join()
        print(thread.native_id, p.report("--json", "--by", "thread"))
    """
    tid, report = run(work, python, program).stdout.split(" ", 1)
    assert [row["tid"] for row in json.loads(report)["rows"]].count(int(tid)) == 1


def test_a_profile_reports_and_exports_also_after_an_exception(work, python):
    program = """
        try:
            with coresample.profile() as p:
                burn(0.1)
                raise KeyError
        except KeyError:
            p.export("flames.svg"), p.export("stacks", "--python-only", format="folded")
            assert "sum(range(20000))" in p.annotate()
            print(p.report("--json"))
    """
    assert "burn" in json.dumps(json.loads(run(work, python, program).stdout))
    assert "<svg" in (work.folder / "flames.svg").read_text() and ";burn (" in (work.folder / "stacks").read_text()


def test_mistakes_get_a_sentence_and_lose_nothing(work, python):
    program = """
        def attempt(action):
            try:
                action()
            except coresample.Error as error:
                print(" ".join(str(error).split()))
        with coresample.region("nothing is recording"):
            attempt(coresample.stop)
        attempt(lambda: coresample.start(rate=0))
        attempt(lambda: coresample.start(clock="sundial"))
        p = coresample.start()
        attempt(p.summary)
        burn(0.05), p.stop()
        attempt(p.start)
        attempt(lambda: p.save("missing/block.csprof"))
        attempt(lambda: p.save("main.py"))
        attempt(lambda: p.report("--by", "colour"))
        p.save("block.csprof")
    """
    hints = ["start() first", "from 1 to", "sundial", "running", "new one", "another place", "not replace", "colour"]
    said = run(work, python, program).stdout.splitlines()
    assert len(said) == len(hints) and all(hint in line for hint, line in zip(hints, said)), said
    assert "burn" in work.stacks("block.csprof").names


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "reap"])
def test_failures_are_raised_in_a_program_that_never_sees_a_childs_status(work, python, handler):
    program = f"""
        import contextlib, signal

        def reap(number, frame):
            with contextlib.suppress(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)

        signal.signal(signal.SIGCHLD, {handler})
        with coresample.profile() as p:
            burn(0.1)
        assert "burn" in p.report() and "Usage" in p.report("--help")
        for failing in lambda: p.export("missing/x.html"), lambda: p.report("--no-such-option"):
            try:
                failing()
            except coresample.Error as error:
                print(error)
    """
    said = run(work, python, program).stdout
    assert "missing/x.html" in said and "--no-such-option" in said


def test_the_recorder_ends_with_a_program_that_is_killed(work, python):
    program = """
        print(coresample.start()._recorder.pid, flush=True)
        burn(1000)
    """
    with work.start(python, write(work, program), env=PACKAGE, stdout=subprocess.PIPE) as process:
        try:
            recorder = ctypes.CDLL(None).syscall(PIDFD_OPEN, int(process.stdout.readline()), 0)
        finally:
            process.kill()
    assert select.select([recorder], [], [], 60)[0]
    os.close(recorder)
