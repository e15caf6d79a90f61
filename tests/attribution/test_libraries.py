"""The threads of libraries that no list names: which are charged to a line, and which never are."""

import json
import sys

import pytest
from harness import Workspace

POOL = """
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <mutex>
#include <thread>

static volatile double sink;
static void *volatile block;
static double now() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
static __attribute__((noinline)) void burn(double seconds) {
    for (double end = now() + seconds, x = 1; now() < end; sink = x)
        for (int n = 0; n < 20000; n++) x = 7 / (x + 1);
}
#define NAMED(name) static __attribute__((noipa)) void name(double seconds) { burn(seconds); sink = 0; }
NAMED(task) NAMED(own_part) NAMED(chore)

struct Pool {
    std::mutex mutex;
    std::condition_variable changed;
    double job = 0;
    long asked = 0, done = 0;

    __attribute__((noinline)) void serve() {
        for (std::unique_lock<std::mutex> lock(mutex);; done++, changed.notify_all()) {
            changed.wait(lock, [&] { return done < asked; });
            double seconds = job;
            lock.unlock(), task(seconds), lock.lock();
        }
    }
};

extern "C" void solve(int milliseconds, int helps) {
    static Pool &pool = *new Pool;
    static bool started = (std::thread([] { pool.serve(); }).detach(), true);
    std::unique_lock<std::mutex> lock(pool.mutex);
    long ticket = ++pool.asked;
    pool.job = milliseconds / 1e3;
    pool.changed.notify_all();
    if (helps) lock.unlock(), own_part(milliseconds / 1e3), lock.lock();
    pool.changed.wait(lock, [&] { return pool.done >= ticket; });
}

extern "C" void reserve() {
    std::thread([] { burn(0.1), block = std::memset(std::malloc(64 << 20), 1, 64 << 20), burn(0.1); }).join();
}

extern "C" void start_chores() {
    std::thread([] { for (;;) chore(0.01); }).detach();
}
"""
START = """
        import ctypes, threading, time
        pool, other = ctypes.CDLL("./pool.so"), ctypes.CDLL("./other.so")
        def python(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                sum(range(9999))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("pool")).compile("pool.cpp", POOL, "-pthread").read_bytes()


@pytest.fixture
def record(work, built):
    def record(program, **options):
        for name in "pool.so", "other.so":
            (work.folder / name).write_bytes(built)
        return work.record(sys.executable, work.write("main.py", START + program), **options)

    return record


def with_a_line(stacks):
    return stacks.where(lambda stack: any(frame.file.endswith(".py") for frame in stack))


def notes(recording):
    return " ".join(json.loads(recording.report("--json"))["notes"])


@pytest.mark.parametrize("way", ["perf", "timer", "ptrace", "wall"])
def test_a_worker_stands_under_its_caller_whether_that_sleeps_or_works(record, request, way):
    if way in ("perf", "ptrace"):
        request.getfixturevalue("perf_events")
    program = """
        pool.solve(300, 0)  # @sleeps
        python(0.1)  # @python
        pool.solve(300, 1)  # @helps
    """
    recording = record(program, **({"options": ["--clock", "wall"]} if way == "wall" else {"engine": way}))
    stacks = recording.stacks("--clock", "cpu")
    tasks = stacks.under("task", "burn")
    for line in "sleeps", "helps":
        assert 0.3 < tasks.share(f"<module>@{line}", "solve", "task") < 0.7, tasks
    assert tasks.under("<module>@python").seconds == tasks.under("own_part").seconds == 0
    assert "no Python line" not in notes(recording)
    threads = json.loads(recording.report("--json", "--by", "thread", "--clock", "cpu", "--focus", "task"))["rows"]
    assert [row["tid"] == row["process"]["pid"] for row in threads] == [False]


def test_short_calls_of_a_sleeping_caller_are_charged(record):
    program = """
        for _ in range(100):
            pool.solve(4, 0)  # @short
            python(0.001)
    """
    tasks = record(program).stacks().under("task")
    assert tasks.share("<module>@short") > 0.7, tasks


@pytest.mark.parametrize("library", ["other", "pool"])
def test_a_background_thread_is_never_charged(record, library):
    program = f"""
        {library}.start_chores()
        python(0.3)
        pool.solve(300, 0)  # @solve
    """
    recording = record(program)
    stacks = recording.stacks()
    assert stacks.under("chore").seconds > 0.1 and with_a_line(stacks.under("chore")).seconds == 0, stacks
    assert stacks.under("task").share("<module>@solve") > 0.8, stacks
    assert f"threads of {library}.so: they had work of their own" in notes(recording)


def test_a_python_thread_keeps_its_own_work(record):
    program = """
        thread = threading.Thread(target=lambda: pool.solve(200, 1))  # @thread
        thread.start()
        other.solve(200, 0)  # @main
        thread.join()
    """
    stacks = record(program).stacks()
    assert stacks.under("own_part").share("*@thread") > 0.9 and stacks.under("<module>", "own_part").seconds == 0
    for line, library in ("thread", "pool"), ("main", "other"):
        assert 0.3 < stacks.under("task").share(f"*@{line}", "task") < 0.7, (library, stacks)


def test_with_several_callers_a_worker_gets_only_what_they_share(record):
    program = """
        def query():
            pool.solve(150, 0)  # @query
        def together(first, second):
            thread = threading.Thread(target=first)
            thread.start(), second(), thread.join()
        together(query, query)
        together(lambda: pool.solve(300, 0),
                 lambda: pool.solve(300, 0))
    """
    recording = record(program)
    tasks = recording.stacks().under("task")
    # In each pair, the first task runs while both callers wait, and the second with one left.
    assert 0.22 < tasks.share("query@query") < 0.45, tasks
    assert 0.2 < 1 - with_a_line(tasks).share_of(tasks) < 0.45, tasks
    assert "several Python threads were inside" in notes(recording)


def test_the_wall_summary_leaves_out_a_workers_wait_for_work(record):
    program = """
        pool.solve(100, 0), other.solve(100, 0)
        time.sleep(1)
    """
    said = " ".join(record(program, options=["--clock", "wall"]).stderr.split())
    assert "in 2 threads that waited for work" in said and "Pool::serve" not in said.partition("call paths")[0], said


def test_a_workers_memory_stands_under_its_caller(record):
    recording = record("        pool.reserve()  # @reserve", options=["--memory"])
    assert recording.stacks("--metric", "peak").share("<module>@reserve", "reserve") > 0.8
