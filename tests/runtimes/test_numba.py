"""Stock Numba: names, lines, unchanged machine code, and the user's cache."""

import hashlib
import json
import os
import sys
from pathlib import Path

import pytest
from harness import ROOT
from harness.cpu import by_cpu

PRELUDE = """
import time
import numba
import numpy as np

def repeat(call, *arguments, seconds=0.3):
    call(*arguments)
    end = time.process_time() + seconds
    while time.process_time() < end:
        call(*arguments)  # @repeat
"""

KINDS = """
from numba.experimental import jitclass

@numba.njit
def root(x):
    return 1 / np.sqrt(x + 1 / (x + 1 / (x + 2)))  # @root

@numba.njit
def plain(n):
    x = 1.0
    for _ in range(n):
        x = root(x)  # @call_root
    return x

@numba.vectorize(["float64(float64)"])
def elementwise(x):
    return np.sin(x) / (x + 2)  # @elementwise

@numba.guvectorize(["void(float64[:], float64[:])"], "(n)->(n)")
def rowwise(row, out):
    for i in range(len(row)):
        out[i] = np.exp(np.cos(row[i]))  # @rowwise

@numba.cfunc("float64(int64)")
def callback(n):
    x = 1.0
    for _ in range(n): x = 7 / (x + 1)  # @callback
    return x

@jitclass([("x", numba.float64)])
class Body:
    def __init__(self):
        self.x = 1.0

    def move(self, n):
        for _ in range(n): self.x = 3 / (self.x + 1)  # @move

@numba.njit
def series(n):
    x = 1.0
    for _ in range(10):
        for _ in range(n): x = 5 / (x + 1)  # @series
        yield x

def interpreted(n):
    while n: n -= 1  # @interpreted

@numba.jit(forceobj=True, looplift=False)
def objects(n):
    interpreted(n)  # @objects

values = np.ones(100_000)
def main():
    repeat(plain, 100_000)  # @first
    repeat(elementwise, values)
    repeat(rowwise, values)
    repeat(callback.ctypes, 100_000)
    repeat(Body().move, 100_000)
    repeat(lambda: sum(series(10_000)))
    repeat(objects, 100_000)
main()
"""

# Each registered object's code, by function. Addresses are filled in later, so they are not part of it.
MACHINE_CODE = """
import hashlib, json, struct
from numba.core.codegen import CPUCodeLibrary
images = []
compiled = CPUCodeLibrary._object_compiled_hook.__func__
def keep(cls, module, image):
    images.append(image)
    compiled(cls, module, image)
CPUCodeLibrary._object_compiled_hook = classmethod(keep)

def code_of(image):
    start, count = struct.unpack_from("<Q", image, 40)[0], struct.unpack_from("<H", image, 60)[0]
    sections = [struct.unpack_from("<IIQQQQ", image, start + 64 * n) for n in range(count)]
    return b"".join(image[offset : offset + size] for _, _, flags, _, offset, size in sections if flags & 4)

import atexit
atexit.register(lambda: print(json.dumps(dict(
    code=[(len(code), hashlib.sha256(code).hexdigest()) for code in map(code_of, images)],
    with_lines=sum(b".debug_line" in image for image in images),
))))
"""


@pytest.fixture(params=["current", "0.60"])
def numba_python(request):
    if request.param == "current":
        return sys.executable
    path = Path(os.environ.get("CORESAMPLE_TEST_OLD_NUMBA", ROOT / "target/numba-0.60/bin/python"))
    return path if path.exists() else pytest.skip("needs Numba 0.60, named by CORESAMPLE_TEST_OLD_NUMBA")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CORESAMPLE_CACHE", str(tmp_path / "cache"))


def test_every_kind_of_function_has_its_name_and_line(work, numba_python):
    recording = work.record(numba_python, work.write("main.py", PRELUDE + KINDS))
    stacks = recording.stacks()
    repeated = stacks.under("main", "repeat@repeat")
    for steps in [
        ["repeat", ">plain@call_root", ">root@root", "$"],
        ["elementwise@elementwise"],
        ["rowwise@rowwise"],
        ["callback@callback"],
        ["move@move"],
        ["series@series"],
        ["objects@objects", ">interpreted@interpreted"],
    ]:
        assert repeated.share(*steps) > 0.05, f"{steps}\n{repeated}"
    assert repeated.whole().share_of(repeated) > 0.97
    assert not [name for name in repeated.names if "_ZN" in name or "0x" in name.partition("+")[0]]

    compiling = stacks.under("main@first").with_state("[jit compile]")
    assert compiling.seconds > 0.02
    assert compiling.share("main@first", ">repeat", "$") == 1
    assert "plain(int64)" in recording.report("--full-names", "--by", "function", "--focus", "plain")
    assert "Numba functions" not in recording.stderr and recording.stderr.startswith("\n")


def test_machine_code_is_the_same_as_without_the_profiler(work, numba_python):
    parallel = """
@numba.njit(parallel=True)
def spread(a):
    total = 0.0
    for i in numba.prange(len(a)):
        total += root(a[i])
    return total + (a * 2 + np.sort(a)).sum()
spread(values)
"""
    script = work.write("main.py", PRELUDE.replace("0.3", "0") + MACHINE_CODE + KINDS + parallel)
    # The order of some of Numba's work follows that of its sets.
    same = {"env": {"PYTHONHASHSEED": "0"}}
    bare = json.loads(work.run(numba_python, script, **same).stdout)
    profiled = json.loads(work.record(numba_python, script, **same).stdout)
    assert bare["with_lines"] == 0 and profiled["with_lines"] >= 10
    assert profiled["code"] == bare["code"]


SIMPLE = """
@numba.njit(cache=CACHE)
def kernel(n):
    x = 1.0
    for _ in range(n): x = 7 / (x + 1)  # @kernel
    return x

def work():
    repeat(kernel, 100_000)
"""


def test_the_users_cache_is_left_alone(work, python):
    script = work.write(
        "main.py", PRELUDE + SIMPLE.replace("CACHE", "True") + "work()\nprint(sum(kernel.stats.cache_hits.values()))"
    )

    def users_cache():
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in work.folder.glob("__pycache__/*.nb?")}

    def profile(cache):
        recording = work.record(python, script, env={"CORESAMPLE_CACHE": str(work.folder / cache)})
        assert recording.stacks().under("repeat@repeat").share("kernel@kernel") > 0.8
        return recording

    assert profile("first").stdout == "0\n" and not users_cache()
    assert profile("first").stdout == "1\n" and not users_cache()
    assert work.run(python, script).stdout == "0\n"
    warm = users_cache()
    assert "compiled again" in profile("second").stderr
    assert warm and users_cache() == warm

    without_lines = work.record(python, script, env={"CORESAMPLE_NUMBA_LINES": "0"})
    assert without_lines.stdout == "1\n" and "names but no lines" in without_lines.stderr
    assert without_lines.stacks().under("repeat@repeat").share("repeat", ">kernel@=[numba]") > 0.8


def test_lines_reach_isolated_children_and_leave_the_import_system_alone(work, python):
    work.write("site/sitecustomize.py", "import builtins; builtins.customized = True")
    report = "import builtins; print(sys.path, sys.meta_path[-1], len(sys.meta_path), hasattr(builtins, 'customized'))"
    work.write(
        "child.py", f"import sys; sys.path += sys.argv[1:]\n{PRELUDE}{SIMPLE.replace('CACHE', 'False')}work()\n{report}"
    )
    script = work.write(
        "main.py",
        """
        import subprocess, sys, sysconfig
        subprocess.run([sys.executable, "child.py"], check=True)
        subprocess.run([sys.executable, "-I", "-S", "child.py", sysconfig.get_paths()["purelib"]], env={}, check=True)
        """,
    )
    env = {"PYTHONPATH": str(work.folder / "site")}
    recording = work.record(python, script, env=env)
    assert recording.stdout == work.run(python, script, env=env).stdout
    assert [line.split()[-1] for line in recording.stdout.splitlines()] == ["True", "False"]
    assert recording.stacks().under("repeat@repeat").share("kernel@kernel") > 0.8


def test_a_numba_that_defeats_the_hook_runs_on_with_names(work, python):
    breakage = "import llvmlite.ir; del llvmlite.ir.Module.add_debug_info\n"
    recording = work.record(
        python, work.write("main.py", PRELUDE + breakage + SIMPLE.replace("CACHE", "False") + "work()")
    )
    assert recording.stacks().under("repeat@repeat").share("repeat", ">kernel") > 0.8
    assert "may lack lines" in recording.stderr


@pytest.mark.parametrize("layer", ["workqueue", "omp", *by_cpu(x86_64=["tbb"], aarch64=[])])
def test_prange_workers_stand_under_the_line_that_started_them(work, python, layer):
    program = """
@numba.njit(parallel=True)
def spread(out, n):
    for i in numba.prange(len(out)):
        x = 1.0
        for _ in range(n): x = 7 / (x + 1)  # @body
        out[i] = x

def main():
    out = np.empty(64)
    repeat(spread, out, 3_000, seconds=0.6)  # @short
    spread(out, 2_000_000)  # @long
    print(numba.threading_layer())
main()
"""
    libraries = {"LD_LIBRARY_PATH": f"{sys.prefix}/lib"} if layer == "tbb" else {}
    env = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "3", **libraries}
    recording = work.record(python, work.write("main.py", PRELUDE + program), env=env)
    assert recording.stdout == f"{layer}\n"
    bodies = recording.stacks().under("*@body")
    short, long = (bodies.share(f"main@{line}", "spread", "spread (prange body)@body") for line in ("short", "long"))
    assert short > 0.05 and long > 0.2 and short + long > 0.9, bodies
    assert len(json.loads(recording.report("--by", "thread", "--focus", "prange body", "--json"))["rows"]) >= 2


def test_an_array_expression_has_its_own_line_and_compiling_is_not_the_numba_layer(work, python):
    code = """
@numba.njit
def norms(a, b):
    return np.sqrt(a * a + b * b) / (a + 1)  # @expression

repeat(norms, np.ones(10_000), np.ones(10_000))
"""
    recording = work.record(python, work.write("main.py", PRELUDE + code))
    running = recording.stacks("--ignore", "[jit compile]").under("repeat@repeat", "norms")
    assert running.share("norms@expression") > 0.9 and not any("array_expr" in name for name in running.names)
    assert not any(frame.line == 1 for stack, _ in running.rows for frame in stack if frame.name == "norms")
    compiling = json.loads(recording.report("--json", "--by", "layer", "--focus", "[jit compile]"))["rows"]
    assert compiling and not any(row["layer"] == "numba" and row["self"]["share"] > 0.05 for row in compiling)
