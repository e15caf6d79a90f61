"""With `--memory`, the program is as in a bare run; and without, its allocations go past the agent."""

import os
import signal
import subprocess

import pytest
from harness import Recording, interpreter

from .metrics import MEMORY, megabytes

RESULTS = """
    #include <cerrno>
    #include <cstdint>
    #include <cstdio>
    #include <cstdlib>
    #include <cstring>
    #include <malloc.h>
    #include <new>
    #include <pthread.h>
    #include <sys/wait.h>
    #include <unistd.h>
    volatile size_t huge = SIZE_MAX / 2;
    volatile bool is_over;
    void *churn(void *) {
        for (size_t n = 0; !is_over; n++) { void *volatile block = malloc(n % 300000); free(block); }
        return 0;
    }
    int main() {
        size_t usable = 0, wrong = 0;
        for (size_t size = 1; size < 9000000; size += size / 8 + 1) {
            errno = 77;
            char *block = (char *)calloc(size, 1);
            wrong += errno != 77 || block[size - 1];
            block[size - 1] = 5;
            block = (char *)realloc(block, 2 * size);
            void *aligned = aligned_alloc(4096, size);
            wrong += errno != 77 || block[size - 1] != 5 || (uintptr_t)aligned % 4096;
            usable += malloc_usable_size(block) >= 2 * size;
            wrong += realloc(block, huge) != 0 || errno != ENOMEM;
            errno = 77;
            free(block), free(aligned);
            wrong += errno != 77;
        }
        void *untouched = &usable;
        int error = posix_memalign(&untouched, 3, 1 << 20);
        printf("%zu wrong, %zu usable, %d %d\\n", wrong, usable, error, untouched == &usable);
        errno = 0, untouched = reallocarray(0, huge, 4), printf("%p %d\\n", untouched, errno);
        try { printf("%p\\n", operator new(huge)); } catch (std::bad_alloc &) { puts("thrown"); }
        fflush(stdout);

        pthread_t threads[2];
        for (auto &thread : threads) pthread_create(&thread, 0, churn, 0);
        for (int n = 0, status; n < 40; n++) {
            if (!fork()) { void *volatile block = malloc(5000000); free(block); _exit(7); }
            wait(&status), wrong += WEXITSTATUS(status) != 7;
        }
        is_over = true;
        for (auto thread : threads) pthread_join(thread, 0);
        printf("%zu\\n", wrong);
    }
"""


def test_results_errno_exceptions_and_forks(work, allocator):
    program = work.compile("results.cpp", RESULTS, "-fno-builtin", "-pthread", output="results")
    bare = work.run(program, env=allocator).stdout
    recording = work.record(program, options=MEMORY, env=allocator)
    assert recording.stdout == bare and "thrown" in bare
    assert megabytes(recording, "allocated", "churn") > 1
    assert megabytes(recording, "retained", "churn") == 0


@pytest.mark.parametrize("version", ["3.12", "3.14t"])
@pytest.mark.parametrize("start", [[], ["-X", "tracemalloc"]], ids=["call", "option"])
def test_tracemalloc_counts_the_same_and_may_stop(work, version, start):
    program = """
        import tracemalloc
        tracemalloc.start()
        rows = [bytes(300) for _ in range(30_000)]
        found = tracemalloc.take_snapshot().statistics("lineno")
        print([it.size for it in found if it.traceback[0].lineno == 3 and "main.py" in it.traceback[0].filename])
        tracemalloc.stop()
        later = [bytes(300) for _ in range(200_000)]  # @later
    """
    command = [interpreter(version), *start, work.write("main.py", program)]
    recording = work.record(*command, options=MEMORY)
    assert recording.stdout == work.run(*command).stdout
    assert megabytes(recording, "retained", "*@later") == pytest.approx(68, rel=0.33)


def test_without_the_option_nothing_is_bound_to_the_agent(work, python):
    program = """
        import ctypes, os
        everything, libc = ctypes.CDLL(None), ctypes.CDLL("libc.so.6")
        agent = ctypes.CDLL(os.environ["LD_PRELOAD"].split(":")[-1])
        address = lambda library, name: ctypes.cast(library[name], ctypes.c_void_p).value
        print(sum(address(agent, name) != address(libc, name) for name in ["malloc", "free", "realloc"]))
        print(hasattr(everything, "_Znwm"), hasattr(everything, "sdallocx"))
    """
    script = work.write("main.py", program)
    assert work.record(python, script).stdout.split() == ["0", "False", "False"]
    assert work.record(python, script, options=MEMORY).stdout.split() == ["3", "False", "False"]


def test_a_lost_free_is_no_leak(work, python):
    program = """
        import os, sys
        blocks = [bytes(5_000_000) for _ in range(20)]  # @freed
        print(os.getppid(), flush=True)
        sys.stdin.readline()
        for _ in range(20_000): bytes(40_000_000)
        del blocks
        print(flush=True)
        sys.stdin.readline()
    """
    # The limit on the size of files makes the ring small.
    command = f"ulimit -f 16384; exec {work.tool} run --memory -o lost.csprof {python} {work.write('main.py', program)}"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with work.start("bash", "-c", command, **pipes, bufsize=0) as run:
        recorder = int(run.stdout.readline())
        os.kill(recorder, signal.SIGSTOP)
        try:
            run.stdin.write(b"\n")
            run.stdout.readline()
        finally:
            os.kill(recorder, signal.SIGCONT)
        summary = run.communicate(b"\n")[1].decode()
    recording = Recording(work, work.folder / "lost.csprof", "", summary)
    assert "missed some frees" in summary
    assert megabytes(recording, "retained", "*@freed") == 0
    assert 100 <= megabytes(recording, "peak") < 160
