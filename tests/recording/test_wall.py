"""The wall clock, and CPython's collections."""

import os

import pytest
from harness import interpreter, require
from harness.interpreters import VERSIONS

WALL = ["--clock", "wall"]

# It runs on 2.7 too.
WAITS = """
    import ctypes, os, subprocess, threading, time

    def sleeper(): time.sleep(0.4)  # @sleep
    def reader(): os.read(pipe, 1)  # @read
    def locker(): lock.acquire()  # @lock
    def parent(): subprocess.call(["sleep", "0.4"])  # @child
    def native(): ctypes.CDLL("./nap.so").nap()  # @native

    def hog(own, other):
        # They meet first, or an unfair GIL could let one finish before the other has begun.
        own.set(), other.wait()
        end = time.time() + 0.4
        while time.time() < end: sum(range(1000))  # @hog

    (pipe, other_end), lock = os.pipe(), threading.Lock()
    lock.acquire()
    threads = [threading.Thread(target=work) for work in (reader, locker, parent, native)]
    for thread in threads: thread.start()
    sleeper()  # @top
    os.write(other_end, b"."), lock.release()
    for thread in threads: thread.join()
    first, second = threading.Event(), threading.Event()
    thread = threading.Thread(target=hog, args=(first, second))
    thread.start(), hog(second, first), thread.join()
"""
# Nothing below it saves the frame pointer, which its unwind table needs.
NAP = """
    #include <sys/syscall.h>
    #include <unistd.h>
    int nap(void) {
        volatile char room[100] = {1};
        return syscall(SYS_ppoll, 0, 0, (long[]){0, 400000000}, 0) + room[0];  // @nap
    }
"""


# A thread that waits for their GIL keeps waking, and so on a crowded machine mostly waits for a CPU.
RESTLESS = [pytest.param(version, "auto", marks=pytest.mark.alone) for version in ("2.7", "pypy3.9")]


@pytest.mark.parametrize("version, engine", [*RESTLESS, *((v, "auto") for v in VERSIONS[1:]), ("3.12", "ptrace")])
def test_waits_have_their_stack_and_their_cause(work, version, engine):
    work.compile("nap.c", NAP, "-fno-omit-frame-pointer")
    python = interpreter(version)
    prefix = work.confined(python.prefix, seccomp=engine == "auto")
    options = [*WALL, "--rate", "100"] if engine == "ptrace" else WALL
    stacks = work.record(python, work.write("main.py", WAITS), engine=engine, options=options, prefix=prefix).stacks()
    for *steps, cause in [
        ("<module>@top", "sleeper@sleep", "[sleep]"),
        ("reader@read", "[i/o]"),
        ("locker@lock", "[lock]"),
        ("parent@child", "[child]"),
        ("native@native", "nap@nap", "[sleep]"),
    ]:
        assert stacks.under(*steps).with_state(cause).whole().seconds > 0.15, stacks.under(steps[0])
    waits = stacks.under("hog").with_state("[gil wait]")
    if version.endswith("t"):
        assert waits.seconds == 0
    else:
        holder = f"[held by hog, main.py:{work.markers['hog'][1]}]"
        assert waits.seconds > 0.01 and waits.with_state(holder).share_of(waits) > 0.3, stacks.under("hog")


def test_a_thread_gets_its_whole_life_and_the_cpu_view_only_its_cpu_time(work, python, engine):
    script = """
        import time

        def measured():
            end = time.thread_time() + 0.5
            while time.thread_time() < end:
                sum(range(50000))
                time.sleep(0.001)

        start = time.monotonic()
        measured()
        print(time.monotonic() - start)
    """
    recording = work.record(python, work.write("main.py", script), engine=engine, options=WALL)
    assert recording.stacks().under("measured").seconds == pytest.approx(float(recording.stdout), rel=0.3)
    on_cpu = recording.stacks("--clock", "cpu")
    assert "[off cpu]" not in on_cpu.names and on_cpu.under("measured").seconds == pytest.approx(0.5, rel=0.45)


def test_500_sleeping_threads_are_all_seen_and_never_woken(work, python):
    script = """
        import resource, threading, time

        def sleeper():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            read(pipe, buffer, 1)  # @read
            switches.append(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before)

        import ctypes, os
        read, buffer, switches = ctypes.CDLL(None).read, ctypes.create_string_buffer(1), []
        pipe, other_end = os.pipe()
        threads = [threading.Thread(target=sleeper) for _ in range(500)]
        for thread in threads: thread.start()
        time.sleep(1.5)
        for thread in threads: os.write(other_end, b"."), time.sleep(0.001)
        for thread in threads: thread.join()
        print(sorted(switches)[50])
    """
    recording = work.record(python, work.write("main.py", script), options=WALL)
    assert int(recording.stdout) <= 3
    assert recording.stacks().under("sleeper@read").with_state("[i/o]").whole().seconds > 500


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for a namespace")
def test_waits_in_a_nested_pid_namespace(work, python):
    script = work.write("main.py", "import time\ntime.sleep(0.6)  # @sleep\n")
    stacks = work.record(require("unshare"), "--pid", "--fork", python, script, options=WALL).stacks()
    assert stacks.under("<module>@sleep").with_state("[sleep]").seconds > 0.3, stacks


@pytest.mark.parametrize("version, origin", [*((version, None) for version in VERSIONS), (None, "system")])
def test_collections_show_under_the_line_that_set_them_off(work, version, origin):
    script = """
        import gc, os

        def repeat(work):
            end = os.times()[0] + 0.25
            while os.times()[0] < end: work()

        def explicit(): gc.collect()  # @explicit
        def implicit(): [[] for _ in range(20000)]  # @implicit
        def never(): sum(range(20000))

        kept = [[n] for n in range(50000)]
        repeat(explicit), repeat(never)
        gc.set_threshold(100, 1, 1)
        repeat(implicit)
    """
    options = WALL if version == "3.12" else []
    stacks = work.record(interpreter(version, origin), work.write("main.py", script), options=options).stacks()
    assert stacks.with_state("[gc]").under("explicit@explicit").share_of(stacks.under("explicit")) > 0.7, stacks
    assert (
        stacks.with_state("[gc]").under("implicit@implicit").seconds > 0 and "[gc]" not in stacks.under("never").names
    )
