"""Each allocator's blocks are counted once, on the line that asked for them."""

import re

import pytest
from harness import find_pypy, interpreter
from harness.interpreters import VERSIONS

from .metrics import ABOUT_SMALL_OBJECTS, MEMORY, SMALL_OBJECTS, megabytes

OBJECTS = f"""
    def main():
        dead = [bytes(bytearray(200)) for _ in range(200000)]  # @dead
        pins = dead[::1000]
        del dead
        return pins, {SMALL_OBJECTS}  # @held
    kept = main()
"""

FAMILY = """
    #include <cstdlib>
    #include <cstring>
    #include <malloc.h>
    #include <new>
    struct alignas(256) Aligned { char bytes[256]; };
    const size_t SIZE = 20000000;
    void *volatile blocks[12];
    extern "C" void take() {
        void *placed;
        blocks[0] = malloc(SIZE);  // @malloc
        blocks[1] = calloc(SIZE / 8, 8);  // @calloc
        blocks[2] = realloc(blocks[2] = malloc(8), SIZE);  // @realloc
        blocks[3] = reallocarray(blocks[3], SIZE / 8, 8);  // @reallocarray
        blocks[4] = aligned_alloc(64, SIZE);  // @aligned_alloc
        blocks[5] = memalign(64, SIZE);  // @memalign
        blocks[6] = valloc(SIZE);  // @valloc
        blocks[7] = posix_memalign(&placed, 64, SIZE) ? 0 : placed;  // @posix_memalign
        blocks[8] = new char[SIZE];  // @new
        blocks[9] = new (std::nothrow) char[SIZE];  // @nothrow
        blocks[10] = new Aligned[SIZE / 256];  // @aligned_new
        blocks[11] = operator new(SIZE);  // @operator
    }
    extern "C" void give_back() {
        for (int n = 0; n < 8; n++) free(blocks[n]);
        delete[] (char *)blocks[8];
        delete[] (char *)blocks[9];
        delete[] (Aligned *)blocks[10];
        operator delete(blocks[11], SIZE);
    }
"""
KINDS = re.findall(r"// @(\w+)", FAMILY)


def assert_objects_are_true(recording):
    for metric in "peak", "retained":
        stacks = recording.stacks("--metric", metric)
        assert stacks.under("<module>", "main@held").seconds == ABOUT_SMALL_OBJECTS, stacks
        assert stacks.under("main@dead").seconds < 3, stacks


@pytest.mark.parametrize("version", [version for version in VERSIONS if version != "2.7"])
def test_small_objects_are_held_by_their_own_line_and_outlast_finalization(work, version):
    assert_objects_are_true(work.record(interpreter(version), work.write("main.py", OBJECTS), options=MEMORY))


@pytest.mark.parametrize("version, setting", [("3.12", "malloc"), ("3.12", "pymalloc"), ("3.14", "mimalloc")])
def test_every_setting_of_pythons_allocator_counts_once(work, version, setting):
    script = work.write("main.py", OBJECTS)
    assert_objects_are_true(work.record(interpreter(version), script, options=MEMORY, env={"PYTHONMALLOC": setting}))


def test_debug_hooks_are_wrapped_only_where_the_collector_allows_it(work):
    script = work.write("main.py", OBJECTS + "    import gc; gc.collect()\n")
    assert_objects_are_true(work.record(interpreter("3.12"), "-X", "dev", script, options=MEMORY))
    assert "Small Python objects" in work.record(interpreter("3.14t"), "-X", "dev", script, options=MEMORY).stderr


def test_python_2_says_that_its_objects_are_only_resident(work):
    recording = work.record(interpreter("2.7"), work.write("main.py", OBJECTS), options=MEMORY)
    assert "Small Python objects" in recording.stderr
    assert megabytes(recording, "resident", "main") > 60


def test_pypys_heap_has_its_line(work):
    script = work.write(
        "main.py", "import time\nkept = [(n, str(n)) for n in range(2000000)]  # @held\ntime.sleep(0.1)"
    )
    recording = work.record(find_pypy("conda"), script, options=MEMORY)
    assert recording.stacks("--metric", "resident").share("*@held") > 0.6


def test_malloc_and_its_kin(work, python, allocator):
    work.compile("family.cpp", FAMILY, "-std=c++17")
    program = "import ctypes\nlibrary = ctypes.CDLL('./family.so')\nlibrary.take()  # @call\nlibrary.give_back()"
    recording = work.record(python, work.write("main.py", program), options=MEMORY, env=allocator)
    peak = recording.stacks("--metric", "peak")
    found = {kind: peak.under("<module>@call", f"take@{kind}").seconds for kind in KINDS}
    assert found == dict.fromkeys(KINDS, pytest.approx(20, abs=1))
    assert megabytes(recording, "retained", "take") == 0


def test_an_allocator_that_a_child_is_given_is_behind_the_agent(work, python, allocator):
    script = work.write("main.py", "block = bytearray(50_000_000)  # @held")
    command = f"LD_PRELOAD={allocator.get('LD_PRELOAD', '')}:$LD_PRELOAD {python} {script}"
    recording = work.record("sh", "-c", command, options=MEMORY)
    assert megabytes(recording, "peak", "*@held") == pytest.approx(50, abs=1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_threads_and_children_add_up_at_one_instant(work, python, method):
    program = f"""
        import multiprocessing, threading
        def hold(barrier):
            block = bytearray(40_000_000)  # @held
            barrier.wait()
        def alone():
            bytearray(100_000_000)  # @alone
        if __name__ == "__main__":
            inherited = bytearray(30_000_000)  # @inherited
            context = multiprocessing.get_context("{method}")
            barrier = context.Barrier(4)
            workers = [kind(target=hold, args=[barrier]) for kind in 2 * [context.Process] + 2 * [threading.Thread]]
            [worker.start() for worker in workers], [worker.join() for worker in workers]
            for _ in range(2):
                child = context.Process(target=alone)
                child.start(), child.join()
    """
    recording = work.record(python, work.write("main.py", program), options=MEMORY)
    peak = recording.stacks("--metric", "peak")
    assert [peak.under(step).seconds for step in ("hold@held", "*@inherited", "alone")] == pytest.approx(
        [160, 30, 0], abs=2
    )
    assert megabytes(recording, "allocated", "alone") == pytest.approx(200, abs=2)
    assert "held together at one instant" in recording.stderr
