"""Time is counted once, and what is lost comes with its reason."""

import pytest
from harness.comparison import report
from harness.cpu import RT_SIGPROCMASK
from harness.losses import SPIN, lost_share, notes

BURN = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int burn(void *unused) {
    while (clock() < 1000000) for (volatile int turn = 0; turn < 3000000; turn++);
    _exit(0);
}
"""
HIDING = {
    "blocked the sampling signal": "long all = -1; syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, 0, 8); burn(0);",
    "replaced its handler": """
        long ignore[4] = {(long)SIG_IGN};
        for (int number = 1; number <= 64; number++) syscall(SYS_rt_sigaction, number, ignore, 0, 8);
        burn(0);""",
    "did not see start": """
        clone(burn, (char *)malloc(1 << 20) + (1 << 20), CLONE_VM | CLONE_SIGHAND | CLONE_THREAD, 0);
        for (;;) pause();""",
    "started by a raw system call": """
        if (count > 1) burn(0);
        link(words[0], "other");
        usleep(200000);
        syscall(SYS_execve, "other", (char *[]){"other", "again", 0}, 0);""",
    "children that are made by a raw system call": """
        if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) burn(0);
        syscall(SYS_wait4, -1, 0, 0, 0);""",
}


@pytest.mark.parametrize("reason", HIDING)
def test_each_way_to_hide_is_named(work, reason):
    program = work.compile("hide.c", BURN + f"int main(int count, char **words) {{ {HIDING[reason]} }}", output="hide")
    recording = work.record(program)
    assert lost_share(recording) > 0.5 and reason in notes(recording)
    assert reason in " ".join(recording.stderr.split())


def test_an_ordinary_run_has_nothing_to_explain(work, python):
    assert "unsampled" not in notes(work.record(python, "-c", SPIN + "spin(); os.system('true')"))


@pytest.mark.parametrize("engine", ["auto", "timer", "ptrace"])
def test_a_run_inside_a_run_counts_its_time_once(work, python, engine):
    inner = [work.tool, "run", "-qo", "inner.csprof", "--engine", engine, "--rate", "500", "--"]
    outer = work.record(*inner, python, "-c", SPIN + "spin(1); print(time.process_time())")
    assert 0.75 < report(work, "inner.csprof")["total_ns"] / 1e9 / float(outer.stdout) < 1.25
    assert "another `coresample run`" in notes(outer)


def test_sampling_goes_on_after_an_exec_that_fails(work, python):
    script = """
open("junk", "w").close()
spin(0.1)
try:
    os.execve("junk", ["junk"], {"CORESAMPLE_SESSION": "another"})
except PermissionError:
    spin(1)
"""
    assert work.record(python, work.write("main.py", SPIN + script)).stacks().under("spin").seconds > 0.8


def test_a_child_that_nobody_waits_for_is_not_taken_for_waiting(work):
    work.compile("static.c", BURN + "int main(void) { burn(0); }", "-static", output="static")
    source = 'int main(void) { signal(SIGCHLD, SIG_IGN); if (!vfork()) execl("static", "static", NULL); wait(0); }'
    recording = work.record(work.compile("main.c", BURN + "#include <sys/wait.h>\n" + source, output="main"))
    assert "static ran unsampled: a statically linked" in notes(recording)
    assert "mostly waiting" not in recording.stderr and "Little CPU time was seen" in recording.stderr


@pytest.mark.parametrize("damage", ["length", "stamp"])
def test_a_corrupt_ring_gets_a_note(work, python, damage):
    """Space is claimed as a writer would, but the record is never finished, or claims to be larger than the ring."""
    script = f"""
import ctypes, sys
maps = [line.split() for line in open("/proc/self/maps") if "memfd:coresample" in line]
header, ring = (int(row[0].split("-")[0], 16) for row in sorted(maps, key=lambda row: int(row[2], 16)))
word = lambda address: ctypes.c_uint64.from_address(address)
LAP, STAMP_KEY = 1 << 20, 0xC0DE5A3B1E57A3B5
mask = ctypes.c_long(-1)
ctypes.CDLL(None).syscall({RT_SIGPROCMASK}, 0, ctypes.byref(mask), ctypes.byref(mask), 8)
head = word(next(address for address in range(header, header + 8192, 8) if word(address).value == LAP) - 16)
position = head.value
head.value += 16
if sys.argv[1] == "length":
    word(ring + position + 8).value = 2**64 - 1
    word(ring + position).value = position ^ STAMP_KEY
ctypes.CDLL(None).syscall({RT_SIGPROCMASK}, 2, ctypes.byref(mask), None, 8)
spin(0.8)
"""
    recording = work.record(python, work.write("main.py", SPIN + script), damage)
    assert lost_share(recording) > 0.5 and "was corrupt in 1 process" in notes(recording)


def test_a_recorder_that_falls_behind_is_named(work, python):
    script = """
import signal
def deep(n): return sorted([n], key=lambda n: deep(n - 1)) if n else spin(0.01)
os.kill(os.getppid(), signal.SIGSTOP)
for turn in range(100): deep(turn % 2 * 100)
os.kill(os.getppid(), signal.SIGCONT)
"""
    # The limit on file sizes makes the ring small.
    prefix = ["sh", "-c", 'ulimit -f 20000; exec "$@"', "sh"]
    recording = work.record(python, work.write("main.py", SPIN + script), prefix=prefix)
    assert "the recorder fell behind" in notes(recording)


def test_a_second_run_leaves_the_first_ones_file_alone(work, python, running):
    first = running.start(
        work.tool, "run", "-qo", "same.csprof", python, "-c", SPIN + "spin(); print(flush=1); input()"
    )
    first.stdout.readline()
    second = work.coresample("run", "-o", "same.csprof", "echo", "ran", status=2)
    assert second.stdout == "" and "same.csprof: another coresample is recording" in second.stderr
    first.communicate("\n")
    assert work.stacks("same.csprof").under("spin").seconds > 0.2
    work.coresample("run", "-o", "same.csprof", "true")


def test_a_message_names_the_users_file(work):
    done = work.coresample(
        "run", "-o", "mine.csprof", "sh", "-c", "until [ -s $0 ]; do :; done; echo junk 1<>$0", "mine.csprof"
    )
    assert "coresample: mine.csprof " in done.stderr and "/proc/" not in done.stderr


def test_a_lone_slurm_task_keeps_its_files_name(work):
    lone = {"PMIX_RANK": "0", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    work.coresample("run", "-o", "lone.csprof", "true", env=lone)
    assert [path.name for path in work.folder.glob("*.csprof")] == ["lone.csprof"]


LIBRARY = "void NAME(void) { for (volatile long turn = 0; turn < 150000000; turn++); } // @NAME"
IN_NAMESPACES = """
static void *call(Lmid_t space, const char *path, const char *name) {
    void *library = dlmopen(space, path, RTLD_NOW);
    ((void (*)(void))dlsym(library, name))();
    return library;
}

int main(void) {
    void *first = call(LM_ID_NEWLM, "./first.so", "first");
    call(LM_ID_BASE, "./second.so", "second");
    dlclose(first);
    call(LM_ID_NEWLM, "./third.so", "third");
    puts("done");
}
"""


def test_libraries_in_other_link_namespaces(work):
    for name in "first", "second", "third":
        work.compile(f"{name}.c", LIBRARY.replace("NAME", name))
    stacks = work.record(work.compile("main.c", BURN + IN_NAMESPACES, "-ldl", output="main")).stacks()
    for name in "first", "second", "third":
        assert stacks.whole().share("main", "call", f"{name}@{name}") > 0.1, stacks
