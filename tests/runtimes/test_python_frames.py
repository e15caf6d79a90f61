"""Python frames: their order among native ones, their names, and interpreters that are hard to find."""

import os
import shutil
import sys

import pytest
from harness import interpreter, require

FAMILIES = ["2.7", "3.8", "3.10", "3.11", "3.12", "3.13", "3.14t", "3.15"]
SPIN = """
import sys, time
clock = getattr(time, "process_time", None) or time.clock
def spin(seconds):
    end = clock() + seconds
    while clock() < end: sum(range(3000))  # @spin
"""


@pytest.mark.parametrize("version", FAMILIES)
def test_calls_in_flight_never_make_a_stack_that_did_not_exist(work, version):
    script = """
def x(_=0): pass
def y():
    yield
    yield
def a():
    x(); list(map(x, "ab"))
def b():
    for _ in y(): pass
    list(y())
def drive():
    while clock() < 1.5:
        for _ in range(1000): a(); b()
drive()  # @top
"""
    stacks = work.record(
        interpreter(version), work.write("main.py", SPIN + script), options=["--rate", "5000"]
    ).stacks()
    inside = stacks.under("drive")
    assert inside.share("<module>@top", ">drive") == 1
    assert inside.share("a", ">x") > 0 and inside.share("b", ">y") > 0
    assert inside.share("a", "y") == inside.share("b", "x") == inside.share("drive", ">x") == 0
    unreadable = stacks.with_state("[Python frames were changing]")
    assert unreadable.share_of(stacks) < (0.1 if version in ("3.11", "3.12") else 0.005)
    assert stacks.whole().seconds + unreadable.seconds > 0.98 * stacks.seconds, stacks


@pytest.mark.parametrize("version", FAMILIES)
def test_code_at_a_reused_address_has_its_own_name(work, version):
    script = """
for n in range(40):
    names = {"spin": spin}
    exec("def f%02d(): spin(0.025)" % n, names)
    names.pop("f%02d" % n)()
"""
    stacks = work.record(interpreter(version), work.write("main.py", SPIN + script)).stacks()
    shares = [stacks.under("spin").share(f"f{n:02}", ">spin") for n in range(40)]
    assert min(shares) > 0 and max(shares) < 0.08


@pytest.mark.parametrize("version", ["2.7", "3.9", "3.10", "3.12"])
def test_deep_stacks_are_whole_and_deeper_ones_keep_both_ends(work, version):
    script = """
import threading
sys.setrecursionlimit(10 ** 5)
threading.stack_size(200 << 20)
def descend(depth): descend(depth - 1) if depth else spin(0.4)
def main():
    descend(9900)  # @deep
    descend(30000)  # @deeper
thread = threading.Thread(target=main)
thread.start()
thread.join()
"""
    stacks = work.record(interpreter(version), work.write("main.py", SPIN + script)).stacks().under("spin")
    deep, deeper = stacks.under("main@deep"), stacks.under("main@deeper")
    assert {sum(frame.name == "descend" for frame in stack) for stack, _ in deep.rows} == {9901}
    assert deep.whole().share_of(deep) > 0.8
    assert deeper.with_state("[truncated]").share_of(deeper) == 1
    assert deep.seconds + deeper.seconds == pytest.approx(stacks.seconds)


@pytest.mark.parametrize("version", ["3.6", "3.12", "3.14t"])
def test_names_beyond_ascii_and_paths_that_are_not_utf8(work, version):
    folder = work.folder / os.fsdecode(b"caf\xe9")
    names = ["größe", "время", "𠀀"]
    calls = "".join(f"class K:\n    def {name}(self):\n        spin(0.1)\nK().{name}()\n" for name in names)
    script = work.write("main.py", SPIN + calls)
    folder.mkdir()
    recording = work.record(interpreter(version), shutil.move(script, folder), env={"LC_ALL": "C.UTF-8"})
    assert {f"K.{name}" for name in names} <= recording.stacks().names
    assert "caf\\xe9/main.py" in work.coresample("export", recording.path, "--format", "folded").stdout


def test_code_in_a_subinterpreter_stands_under_its_caller(work):
    script = """
        from concurrent import interpreters
        interpreters.create().exec("def inner():\\n  for _ in range(300): sum(range(100_000))\\ninner()")  # @top
    """
    stacks = work.record(interpreter("3.14"), work.write("main.py", script)).stacks()
    assert stacks.under("inner").share("<module>@top", "exec", "<module>", ">inner") == 1


HOST = """
#include <dlfcn.h>
int main(int count, char **words) {
    int (*start)(int, char **) = dlsym(dlopen(words[1], RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");
    return start(count - 1, words + 1);  // @host
}
"""


def test_a_renamed_libpython_that_is_loaded_late(work):
    python = interpreter("3.12", "source")
    library = shutil.copy(f"{python.prefix}/lib/libpython3.12.so", work.folder / "engine.so")
    host = work.compile("host.c", HOST, "-fno-optimize-sibling-calls", output="host")
    script = work.write("main.py", SPIN + "spin(0.5)  # @top")
    stacks = work.record(host, library, script, env={"PYTHONHOME": python.prefix}).stacks()
    assert stacks.share("main@host", "<module>@top", ">spin@spin") > 0.7


def test_a_renamed_and_stripped_executable(work):
    python = interpreter(origin="system")
    script = work.write("main.py", SPIN + "sorted([0.5], key=spin)  # @top")
    stacks = work.record(shutil.copy(python, work.folder / "simulator"), script).stacks()
    assert stacks.share("<module>@top", "spin@spin") > 0.7


def test_an_executable_that_exports_nothing(work):
    archive = interpreter(origin="system").static_library
    source = "int Py_BytesMain(int, char **);\nint main(int count, char **words) { return Py_BytesMain(count, words); }"
    host = work.compile("host.c", source, archive, "-no-pie", "-lexpat", "-lz", "-lm", output="host")
    assert "PyCode_Type" not in work.run(require("nm"), "-D", host).stdout
    stacks = work.record(host, work.write("main.py", SPIN + "spin(0.5)  # @top")).stacks()
    assert stacks.share("<module>@top", ">spin@spin") > 0.7


def test_an_unknown_version_gets_native_stacks_and_a_message(work):
    source = """
        #include <time.h>
        const unsigned long Py_Version = 0x036300f0;
        char PyCode_Type[400], _PyRuntime[4000];
        __attribute__((noinline)) void _PyEval_EvalFrameDefault(void) { while (clock() < CLOCKS_PER_SEC / 4); }
        int main(void) { _PyEval_EvalFrameDefault(); return 0; }
    """
    recording = work.record(work.compile("future.c", source, "-rdynamic", output="future"))
    assert "Python 3.99, so its stacks have native frames only" in " ".join(recording.stderr.split())
    assert recording.stacks("--all-frames").share("main", ">_PyEval_EvalFrameDefault") > 0.8


REAL_WORK = {
    "import": ["-c", "import scipy.stats"],
    "groupby": [
        "-c",
        "import numpy as np, pandas as pd\n"
        "table = pd.DataFrame({'key': np.arange(10**6) % 1000, 'value': np.arange(10.0**6)})\n"
        "for _ in range(10): table.groupby('key').value.agg(['sum', 'median', 'std'])",
    ],
}


@pytest.mark.parametrize("name", REAL_WORK)
def test_real_work_reaches_the_root(work, name):
    stacks = work.record(sys.executable, *REAL_WORK[name]).stacks("--all-frames")
    reaching = stacks.whole().seconds + stacks.with_state("[Python frames were changing]").seconds
    assert reaching / stacks.seconds > 0.98, stacks.where(lambda stack: stack[0].name.startswith("["))


def test_a_recording_reads_without_the_files_that_made_it(work, python):
    script = work.write("main.py", SPIN + "spin(0.3)")
    whole, bare = work.record(python, script), work.record(python, script, options=["--no-source"])
    script.unlink()
    assert "sum(range(3000))" in work.coresample("annotate", whole.path).stdout
    assert "sum(range(3000))" not in work.coresample("annotate", bare.path, status=None).stdout
    assert bare.stacks().share("spin@spin") > 0.5
