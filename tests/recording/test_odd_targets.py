"""Processes that other profilers have failed to find, to read or to weigh."""

import os
import sys

import pytest
from harness import interpreter, require
from harness.comparison import EVERYTHING

pytestmark = pytest.mark.usefixtures("perf_events")

SPIN = """
    static __attribute__((noinline)) double NAME(long n) { double x = n; while (n--) x = 1.5 / (x + 1); return x; }
    double run(void) { return NAME(30000000) + 1; }
"""


def test_a_stripped_interpreter_whose_first_page_is_mapped_again(running):
    """libffi does that for its callbacks."""
    stripped = running.work.folder / "renamed"
    running.work.run(
        require("strip"), "--remove-section=.note.gnu.build-id", "-o", stripped, interpreter(origin="system")
    )
    again = "from mmap import *\npage = mmap(os.open('/proc/self/exe', 0), 4096, MAP_PRIVATE, PROT_READ | PROT_EXEC)"
    target = running.obedient(again, stripped)
    attachment = running.attach(target.pid)
    target.do("first()")
    assert attachment.detach().whole().under("<module>@top", "first", "burn@burn").seconds > 0.2


@pytest.mark.parametrize("is_confined", [False, True])
def test_a_library_that_was_replaced_before_we_came(running, is_confined):
    work = running.work
    prefix = work.confined() if is_confined else ()
    old, new = (work.compile(f"{name}.c", SPIN.replace("NAME", name)) for name in ("old_work", "new_work"))
    target = running.obedient("library = ctypes.CDLL('./old_work.so')", prefix=prefix)
    new.rename(old)
    attachment = running.attach(target.pid, prefix=prefix)
    target.do("library.run()")
    stacks = attachment.detach()
    assert stacks.share("obey@obey", "run") > 0.7 and "new_work" not in stacks.names, stacks
    assert ("old_work" in stacks.names) == (os.geteuid() == 0 and not is_confined)


@pytest.mark.parametrize("version", ["3.9", "3.12", "3.14"])
def test_no_stack_is_shown_that_never_existed(running, version):
    more = """
def x(): return 1
def y(): time.sleep(0)
def z(): yield time.sleep(0.00005)
def a(): return x()
def b(): return y()
def c(): return next(z())
def short_lived(n): exec(f'def made(): return {n}\\nmade()', {})
def alternate():
    end = time.monotonic() + 1
    while time.monotonic() < end: a(), b(), c(), short_lived(end)
"""
    target = running.obedient(more, interpreter(version))
    attachment = running.attach(target.pid, "--rate", "2000", "--clock", "wall")
    target.do("alternate()")
    stacks = attachment.detach("--python-only")
    for callee, caller in "xa", "yb":
        assert stacks.under(callee).seconds == stacks.under("alternate", f">{caller}", f">{callee}").seconds
    assert stacks.under("a", "z").seconds == stacks.under("b", "z").seconds == 0 < stacks.under("c", "z").seconds


def test_idle_threads_are_neither_stopped_nor_counted(running):
    more = """
import resource
def idle(wait):
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    wait()
    switches.append(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before)
def release():
    for _ in range(300): os.write(other_end, b'.'), time.sleep(0.001)
    while len(switches) < 300: time.sleep(0.01)
    return sorted(switches)[30]
switches, (pipe, other_end), lock = [], os.pipe(), threading.Lock()
lock.acquire()
for _ in range(300): background(idle, lambda: os.read(pipe, 1))
for _ in range(10): background(idle, lock.acquire)
"""
    target = running.obedient(more)
    attachment = running.attach(target.pid, prefix=["sh", "-c", 'ulimit -l 0; exec "$@"', "sh"])
    target.do("first(0.6)")
    assert attachment.detach().share("first", "burn") > 0.9
    assert int(target.do("release()")) <= 3


def test_musl_is_unwound_without_tables(work):
    source = work.write(
        "sort.c",
        """
        #include <stdlib.h>
        static int numbers[300000];
        static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
        __attribute__((noinline)) void shuffle_and_sort(void) {
            for (int n = 0; n < 300000; n++) numbers[n] = rand() % 1000000;
            qsort(numbers, 300000, sizeof *numbers, compare);  // @sort
            numbers[0]++;
        }
        int main(void) { for (int turn = 0; turn < 3; turn++) shuffle_and_sort(); }
        """,
    )
    work.run(require("musl-gcc"), "-O2", "-g", source, "-o", "sort")
    stacks = work.record("./sort", options=["--rate", "1000"]).stacks()
    assert stacks.share("main", "shuffle_and_sort@sort") > 0.8, stacks


def test_a_wait_in_musl_has_its_caller(work):
    source = work.write(
        "contend.c",
        """
        #include <pthread.h>
        #include <unistd.h>
        static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        static void *contend(void *nothing) {
            pthread_mutex_lock(&mutex);  // @lock
            return nothing;
        }
        int main(void) {
            pthread_t thread;
            pthread_mutex_lock(&mutex);
            pthread_create(&thread, 0, contend, 0);
            usleep(600000);
            pthread_mutex_unlock(&mutex);
            return pthread_join(thread, 0);
        }
        """,
    )
    work.run(require("musl-gcc"), "-O2", "-g", source, "-o", "contend")
    stacks = work.record("./contend", options=["--clock", "wall"]).stacks()
    assert stacks.under("contend@lock").with_state("[lock]").seconds > 0.2, stacks


if EVERYTHING:  # Freezing is slow.

    def test_a_frozen_application(work):
        pytest.importorskip("PyInstaller")
        work.write("app.py", "def hot():\n    for n in range(10_000_000): n * n  # @hot\nhot()")
        cache = {"PYINSTALLER_CONFIG_DIR": str(work.folder)}
        work.run(sys.executable, "-m", "PyInstaller", "--onefile", "--noupx", "app.py", env=cache)
        assert work.record("dist/app").stacks().under("<module>", "hot@hot").seconds > 0.1
