"""What has broken programs under other profilers, at the highest rate. `CORESAMPLE_TEST_ALL=1` raises the counts."""

import shutil

import pytest
from harness import Workspace, interpreter
from harness.comparison import EVERYTHING, build, unharmed

WITH_THREAD_LOCALS = "static __thread int counts[1000];\nint touch(void) { return ++counts[7]; }"
UNSIGNALLED = """
    #include <signal.h>
    int main(void) {
        sigset_t pending;
        for (volatile int turn = 0; turn < 200000; turn++) {}
        sigpending(&pending);
        return sigismember(&pending, SIGURG);
    }
"""


@pytest.fixture(scope="module")
def stress(tmp_path_factory):
    # Binding a function at its first call takes more stack than `small_stacks` leaves.
    return build(Workspace(tmp_path_factory.mktemp("stress")), "stress.c", "-Wl,-z,now")


def make_libraries(work, count):
    library = work.compile("tls.c", WITH_THREAD_LOCALS)
    for index in range(count):
        shutil.copy(library, work.folder / f"tls-{index}.so")


@pytest.mark.parametrize(
    "scenario, some, many",
    [
        ("calls_are_never_cut_short", 60, 1000),
        ("slow_forks_finish", 256, 4096),
        ("fork_storm", 100, 1000),
        ("short_threads", 2000, 50_000),
        ("small_stacks", 1, 1),
        ("stacks_that_come_and_go", 1000, 20_000),
    ],
)
def test_native_programs(work, stress, engine, scenario, some, many):
    recording = unharmed(work, stress, scenario, many if EVERYTHING else some, engine=engine)
    assert recording.stacks().seconds > 0


def test_nothing_of_ours_outlasts_exec(work, stress, engine):
    work.compile("static.c", UNSIGNALLED, "-static", output="static")
    assert unharmed(work, stress, "exec_storm", 5000 if EVERYTHING else 100, engine=engine).stdout == "failures = 0\n"


@pytest.mark.alone
def test_500_threads_under_low_limits(work, stress, engine):
    limited = [*work.confined(), "sh", "-c", 'ulimit -n 64; ulimit -l 0; exec "$@"', "sh"]
    command = shutil.copy(stress, work.folder), "live_threads", 500
    unharmed(work, *command, engine=engine, prefix=limited)
    # At the top rate, much of a thread's time can go to the delivery of signals, and is lost.
    stacks = work.record(*command, engine=engine, prefix=limited).stacks()
    assert stacks.under("live_threads", "burn").seconds > 0.12, stacks


@pytest.mark.alone
def test_equal_work_weighs_the_same_on_one_thread_and_on_16(work, stress, engine):
    stacks = work.record(stress, "equal_work", 50, engine=engine).stacks()
    for function in "serial", "parallel":
        assert stacks.under(function).seconds == pytest.approx(0.8, rel=0.35), stacks


def test_loading_libraries_with_thread_locals(work, stress, engine):
    make_libraries(work, 100)
    unharmed(work, stress, "libraries_with_thread_locals", 100, engine=engine)


def test_exceptions_and_dlopen_in_many_threads(work, engine):
    make_libraries(work, 2)
    unharmed(work, build(work, "loader.cpp"), 20_000 if EVERYTHING else 1000, engine=engine)


def test_greenlets(work, python, engine):
    pytest.importorskip("greenlet")
    script = """
        from greenlet import greenlet

        def dive(depth, other):
            if depth:
                return sum(map(dive, [depth - 1], [other]))
            for _ in range(30_000):
                greenlets[other].switch()
            return 1

        greenlets = [greenlet(lambda: dive(3, 1)), greenlet(lambda: dive(30, 0))]
        print(greenlets[0].switch())
    """
    assert unharmed(work, python, work.write("main.py", script), engine=engine).stacks().under("dive").seconds > 0


def test_forking_from_a_threaded_interpreter(work, python, engine):
    script = """
        import os, sys, threading

        def spin():
            while True:
                sorted(range(1000), key=str)

        sys.setswitchinterval(1e-4)
        threading.Thread(target=spin, daemon=True).start()
        statuses = set()
        for _ in range(int(sys.argv[1])):
            if (child := os.fork()) == 0:
                os.closerange(0, 1000)
                os._exit(sum(range(20_000)) % 7)
            statuses.add(os.waitpid(child, 0)[1])
        print(statuses)
    """
    unharmed(work, python, "-Wignore", work.write("main.py", script), 1000 if EVERYTHING else 50, engine=engine)


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_subinterpreters_and_shutdown(work, engine, version):
    script = """
        import atexit, sys, threading
        interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")

        def visit():
            for _ in range(3):
                other = interpreters.create()
                interpreters.run_string(other, "sum(x * x for x in range(200_000))")
                interpreters.destroy(other)

        def spin():
            while True:
                sorted(range(1000), key=str)

        class Late:
            def __del__(self):
                print(sum(range(1_000_000)))

        visitor = threading.Thread(target=visit)
        visitor.start()
        visitor.join()
        threading.Thread(target=spin, daemon=True).start()
        atexit.register(Late)
        sys.late, garbage = Late(), [[number] for number in range(200_000)]
    """
    unharmed(work, interpreter(version), work.write("main.py", script), engine=engine)
