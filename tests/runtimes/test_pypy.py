"""PyPy: lines in compiled and interpreted code, the JIT's and the collector's time, and a log that harms no one."""

import itertools
import json
import os
import re
import runpy
import signal
import subprocess
import sys

import pytest
from harness import ROOT, find_pypy, interpreter
from harness.cpu import by_cpu
from harness.interpreters import PYPY_BUILDS

EVERYTHING = bool(os.environ.get("CORESAMPLE_TEST_ALL"))
(PROBE,) = ROOT.glob("crates/*/src/**/pypy/probe.py")
MAP_HAS_INLINING = by_cpu(x86_64=True, aarch64=False)

# `outer` and `inner` are inlined into the loop of `spin`, and nearly all of its time is on one line.
HOT = """
import time

def inner(c, x):
    return c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/(c/x)))))))))))))))))))))))  # @inner

def outer(c, x):
    return inner(c, x)  # @outer

def spin(c, n):
    x = c + 1
    for _ in range(n):
        x = outer(c, x)  # @spin
    return x

def repeat(work, seconds=0.5):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        work()  # @repeat

def burn(seconds=0.5):
    repeat(lambda: spin(1.5, 50000), seconds)  # @burn
"""
INLINED = ["spin@spin", ">outer@outer", ">inner@inner", "$"]

NATIVE = """
__attribute__((noinline)) double crunch(double x) {
    for (int n = 0; n < 3000; n++) x = 1.5 / (x + 1);  // @crunch
    return x;
}
double call_back(double (*function)(double)) {
    return function(1.0) + 1;  // @call_back
}
"""


@pytest.fixture(params=PYPY_BUILDS)
def pypy(request):
    return find_pypy(request.param)


@pytest.fixture
def one_pypy():
    return find_pypy()


@pytest.fixture
def profile(work):
    def profile(python, text, *flags, **options):
        work.write("hot.py", HOT)
        return work.record(python, *flags, work.write("main.py", text), **options)

    return profile


TRUTH = list(itertools.product(PYPY_BUILDS, ["pypy", "python", "kernel"], ["perf", "timer"]))
USUAL_TRUTH = [*((build, "pypy", "perf") for build in PYPY_BUILDS), ("conda", "pypy", "timer"), ("8", "python", "perf")]


def truth_case(build, case, way):
    """What is sampled at the tick falls into step with it on a crowded machine."""
    return pytest.param(build, case, way, marks=[pytest.mark.alone] if way == "timer" or case == "kernel" else [])


@pytest.mark.parametrize("build, case, way", [truth_case(*it) for it in (TRUTH if EVERYTHING else USUAL_TRUTH)])
def test_truth(work, request, build, case, way):
    python = find_pypy(build)
    if way == "perf":
        request.getfixturevalue("perf_events")
    score = [sys.executable, ROOT / "tests/truth/score.py", "--python", python, "--engine", way, case]
    print(work.run(*work.confined(python.prefix), *score).stdout)


def test_the_standard_library_has_lines(work, pypy):
    bench = runpy.run_path(str(ROOT / "bench/pypy_stdlib.py"))
    recording = work.record(pypy, work.write("work.py", bench["WORKLOAD"]), "12")
    work.coresample("export", recording.path, "--format", "folded", "-o", "work.folded")
    innermost, every = bench["shares"]((work.folder / "work.folded").read_text())
    assert innermost > 0.95 and every > 0.9
    stacks = recording.stacks()
    for phase in "[tracing]", "[code generation]", "[blackhole]":
        spent = stacks.with_state(phase)
        assert spent.with_state("[jit compile]").share_of(spent) == 1
        assert spent.share("<module>@=work.py") > 0.7


def test_interpreted_frames_have_lines_in_deep_recursion(profile, pypy):
    program = """
        import hot
        def down(n):
            if n == 0:
                return hot.burn()  # @bottom
            if n % 2:
                return down(n - 1)  # @odd
            return down(n - 1)  # @even
        down(300)  # @top
    """
    stacks = profile(pypy, program, "--jit", "off").stacks().under("burn")
    descent = [">down@even", ">down@odd"] * 150
    inner = stacks.under("inner@inner")
    assert inner.share("<module>@top", *descent, ">down@bottom", ">burn@burn", "outer@outer", ">inner@inner") > 0.9
    assert inner.share_of(stacks) > 0.4
    assert stacks.share("<module>@top", *descent, ">down@bottom") > 0.97


def test_collections_are_under_the_line_that_allocates(profile, pypy):
    program = """
        import hot
        kept = [None] * 200003
        def make(n):
            kept[n % len(kept)] = [n, n + 1, n + 2]  # @make
        def fill():
            for n in range(100000):
                make(n * 7)  # @fill
        hot.repeat(fill, 1)
    """
    stacks = profile(pypy, program).stacks().under("fill")
    collecting = stacks.with_state("[gc]")
    assert collecting.share_of(stacks) > 0.1
    assert collecting.share("repeat@repeat", ">fill@fill", ">make@make") > 0.9
    assert any("minor_collection" in name for name in collecting.names)


@pytest.mark.parametrize(
    "binding",
    [
        "import cffi; ffi = cffi.FFI(); ffi.cdef('double crunch(double);'); crunch = ffi.dlopen('./native.so').crunch",
        "from ctypes import *; crunch = CDLL('./native.so').crunch; crunch.argtypes = [c_double]",
        "from extension import crunch",
    ],
    ids=["cffi", "ctypes", "cpyext"],
)
def test_native_code_is_under_its_inlined_caller(work, profile, pypy, binding):
    module = """
        static PyObject *wrap(PyObject *self, PyObject *x) { return PyFloat_FromDouble(crunch(PyFloat_AsDouble(x))); }
        static PyMethodDef methods[] = {{"crunch", wrap, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "extension", 0, -1, methods};
        PyMODINIT_FUNC PyInit_extension(void) { return PyModule_Create(&module); }
    """
    if "extension" in binding:
        built = work.compile("extension.c", f"#include <Python.h>\n{NATIVE}{module}", f"-I{pypy.include}")
        built.rename(built.with_suffix(pypy.suffix))
    else:
        work.compile("native.c", NATIVE)
    program = f"""
        import hot
        {binding}
        def helper(x):
            return crunch(x)  # @helper
        def loop():
            for n in range(3000):
                helper(1.0)  # @loop
        hot.repeat(loop)  # @top
    """
    stacks = profile(pypy, program).stacks().under("crunch@crunch")
    assert stacks.seconds > 0.1
    assert stacks.whole().share("<module>@top", ">repeat@repeat", ">loop@loop", ">helper@helper", "crunch") > 0.95
    assert stacks.whole().share_of(stacks) > 0.95


def test_a_callback_is_below_the_native_code_that_calls_it(work, profile, pypy):
    work.compile("native.c", NATIVE)
    program = """
        import cffi, hot
        ffi = cffi.FFI()
        ffi.cdef("double call_back(double (*)(double));")
        @ffi.callback("double(double)")
        def called(x):
            return hot.spin(x, 50000)  # @called
        library = ffi.dlopen("./native.so")
        hot.repeat(lambda: library.call_back(called))  # @top
    """
    stacks = profile(pypy, program).stacks().under("inner")
    assert stacks.share("<module>@top", "<lambda>@top", "call_back@call_back", "called@called", *INLINED) > 0.9


def test_threads_have_their_own_lines_with_and_without_the_gil(work, profile, pypy):
    work.compile("native.c", NATIVE.replace("3000", "300000"))
    program = """
        import cffi, hot, pypyjit, threading
        pypyjit.set_param(threshold=20)
        ffi = cffi.FFI()
        ffi.cdef("double crunch(double);")
        crunch = ffi.dlopen("./native.so").crunch
        def helper():
            return crunch(1.0)  # @helper
        def in_python():
            hot.burn()  # @in_python
        def in_c():
            hot.repeat(helper)  # @in_c
        threads = [threading.Thread(target=target) for target in (in_python, in_python, in_c)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    """
    stacks = profile(pypy, program).stacks()
    assert stacks.under("inner").share("Thread.run", ">in_python@in_python", ">burn@burn", *INLINED) > 0.9
    assert stacks.under("crunch").share("Thread.run", ">in_c@in_c", ">repeat@repeat", ">helper@helper") > 0.9


def test_each_greenlet_has_its_own_stack(profile, pypy):
    program = """
        import greenlet, hot
        def first():
            while True:
                hot.spin(1.5, 50000)  # @first
                two.switch()
        def second():
            while True:
                hot.spin(1.5, 50000)  # @second
                main.switch()
        main, one, two = greenlet.getcurrent(), greenlet.greenlet(first), greenlet.greenlet(second)
        hot.repeat(one.switch, 1)
    """
    stacks = profile(pypy, program).stacks().under("inner")
    shares = [stacks.whole().under(f"{name}@{name}", *INLINED).share_of(stacks) for name in ("first", "second")]
    assert min(shares) > 0.3 and sum(shares) > 0.9
    assert stacks.share("first", "second") == stacks.share("second", "first") == 0


def test_a_forked_child_runs_its_parents_code_and_compiles_its_own(profile, pypy):
    program = """
        import hot, os
        def fresh(c, x):
            for _ in range(50000):
                x = hot.inner(c, x)  # @fresh
        hot.burn(0.2)
        if os.fork() == 0:
            hot.burn()  # @old
            hot.repeat(lambda: fresh(1.5, 2.5))  # @new
            os._exit(0)
        assert os.wait()[1] == 0
    """
    recording = profile(pypy, program, options=["-q"])
    assert recording.stderr == ""
    assert recording.stacks().under("<module>@old").share(*INLINED) > 0.7
    assert recording.stacks().under("<module>@new").share("fresh@fresh", ">inner@inner", "$") > 0.7


def test_freed_code_gives_its_addresses_to_new_code(profile, one_pypy):
    program = """
        import gc, hot, pypyjit
        addresses = []
        pypyjit.set_compile_hook(lambda loop: addresses.append(loop.asmaddr), operations=False)
        for n in range(24):
            scope = {"inner": hot.inner}
            exec(f"def work{n % 2}(c=1.5, x=2.5):\\n for _ in range(50000): x = inner(c, x)", scope)
            if n % 2:
                hot.repeat(scope["work1"], 0.04)  # @odd
            else:
                hot.repeat(scope["work0"], 0.04)  # @even
            del scope
            pypyjit.releaseall()
            gc.collect(), gc.collect(), gc.collect()
        print(len(addresses) - len(set(addresses)))
    """
    recording = profile(one_pypy, program)
    assert int(recording.stdout) > 0, "no address was used twice"
    stacks = recording.stacks()
    assert stacks.share("<module>@odd", "work0") == stacks.share("<module>@even", "work1") == 0
    assert stacks.under("<module>@odd").share("work1", ">inner@inner") > 0.5


def test_reports_tell_compiled_from_interpreted(work, profile, one_pypy):
    recording = profile(one_pypy, "import hot\nhot.burn()  # @top")
    rows = json.loads(recording.report("--by", "line", "--json"))["rows"]
    lines = {(os.path.basename(row["file"] or ""), row["line"]): row for row in rows}
    inner, top = lines[work.markers["inner"]], lines[work.markers["top"]]
    assert inner["compiled_ns"] > 5 * inner["interpreted_ns"]
    assert top["compiled_ns"] == 0 < top["interpreted_ns"]
    assert "Compiled" in recording.report("--by", "line")


def test_awkward_file_names_stay_whole(work, one_pypy):
    name = "a, b:1-2~#3 'é𝄞'.py"
    recording = work.record(one_pypy, work.write(name, HOT + "burn()"))
    rows = json.loads(recording.report("--by", "line", "--json"))["rows"]
    assert (os.path.basename(rows[0]["file"]), rows[0]["line"]) == work.markers["inner"]


SURROUNDINGS = """
    import __pypy__, hot, os, subprocess
    hot.burn()
    __pypy__.debug_print("outside any section")
    print(os.environ.get("PYPYLOG"), len(os.listdir("/proc/self/fd")), flush=True)
    subprocess.run(["printenv", "PYPYLOG"])
"""


@pytest.mark.parametrize("setting", ["", "jit-log-opt,jit-summary:own.log", "jit-summary:own.%d.log", "jit-summary:-"])
def test_the_program_sees_only_its_own_log(work, profile, one_pypy, setting):
    def sections(stderr):
        logs = list(work.folder.glob("own*.log"))
        text = stderr + "".join(log.read_text() for log in logs)
        for log in logs:
            log.unlink()
        return len(logs), set(re.findall(r"\] \{(\S+)", text)), "outside any section" in text, "gc table" in text

    env = {"PYPYLOG": setting} if setting else {}
    recording = profile(one_pypy, SURROUNDINGS, env=env, options=["-q"])
    profiled = sections(recording.stderr)
    alone = work.run(one_pypy, "main.py", env=env)
    assert (recording.stdout, profiled) == (alone.stdout, sections(alone.stderr))
    assert recording.stacks().under("burn").share(*INLINED) > 0.7


def test_a_log_that_only_times_sections_leaves_functions_and_a_note(profile, one_pypy):
    recording = profile(one_pypy, "import hot\nhot.burn()", env={"PYPYLOG": "times.log"})
    assert "SECTIONS:FILE" in recording.stderr
    assert recording.stacks().under("burn@burn").with_state("[PyPy JIT code]").share("spin") > 0.9


def test_the_program_outlives_the_recorder(work, one_pypy):
    program = """
        import os, pypyjit, sys
        print(os.getppid(), flush=True)
        sys.stdin.readline()
        pypyjit.set_param(threshold=3)
        body = "; ".join(["x += n"] * 60)
        for _ in range(1200):  # More log than the ring holds.
            exec(compile(f"def f(x=0):\\n for n in range(9): {body}\\nf()", "long" * 40, "exec"), {})
        print("done")
    """
    command = [work.tool, "run", "-q", "-o", "out.csprof", "--", one_pypy, work.write("main.py", program)]
    with work.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as waiter:
        recorder = int(waiter.stdout.readline())
        assert recorder != os.getpid()
        os.kill(recorder, signal.SIGKILL)
        assert waiter.communicate("\n", timeout=120)[0] == "done\n"
    assert waiter.returncode == 0


def test_a_build_is_measured_once_even_behind_a_shell(work, one_pypy):
    work.write("hot.py", HOT)
    work.write("main.py", "import glob, hot\nwhile not glob.glob('cache/*.layout'): pass\nhot.burn()  # @top")
    stamps = set()
    for _ in range(2):
        recording = work.record("sh", "-c", f"{one_pypy} main.py", env={"CORESAMPLE_CACHE": str(work.folder / "cache")})
        assert recording.stacks().under("inner").share("<module>@top", *INLINED) > 0.5
        stamps |= {path.stat().st_mtime_ns for path in work.folder.glob("cache/*.layout")}
    assert len(stamps) == 1


def test_a_layout_with_any_field_wrong_fails_its_proof(work, pypy):
    program = """
        import runpy, sys
        probe = runpy.run_path(sys.argv[1])
        found, prove = probe["measure"].__globals__["found"], probe["prove"]
        probe["measure"]()
        prove()
        for name in [name for name in found if name.startswith(("thread_", "context_", "frame_", "string_", "code_"))]:
            for error in -8, 8:
                found[name] += error
                try:
                    prove()
                    print(name)
                except SystemExit as failure:
                    assert "a known chain of calls" in str(failure)
                found[name] -= error
    """
    unnoticed = work.run(pypy, "--jit", "off", work.write("main.py", program), PROBE).stdout.split()
    # Only attaching uses these two, and it checks what they lead to.
    assert set(unnoticed) == {"code_map", "code_list"}


@pytest.mark.parametrize(
    "fault, reason",
    [
        ('s/^    measure()$/&; found["thread_calls"] -= 8/', "a known chain of calls was read with the wrong calls"),
        ("s/{frame.f_lineno}/{frame.f_lineno + 1}/", "a known chain of calls was read with the wrong lines"),
    ],
    ids=["calls", "line-tables"],
)
def test_a_failed_proof_is_told_and_not_cached(work, fault, reason):
    env, library = a_pypy_in_a_private_folder(work)
    launcher = f"""
        #!/bin/sh
        PYTHONHOME=/usr {work.folder}/host $1 $2 $4 $5 "$(printf %s "$6" | sed '{fault}')"
        : >{work.folder}/probed
    """
    work.write(library / "pypy3", launcher).chmod(0o755)
    waiting = "import hot, os\nwhile not os.path.exists('probed'): hot.burn(0.1)\nhot.burn()"
    work.write("hot.py", HOT)
    recording = work.record("./host", "-S", work.write("main.py", waiting), env=env)
    assert reason in " ".join(recording.stderr.split())
    assert not list(work.folder.glob("cache/*.layout"))


def a_pypy_in_a_private_folder(work):
    """The environment for `./host`, and the folder of its library."""
    python = interpreter("pypy3.9", "system")
    library = re.search(r"=> (\S*libpypy\S*)", work.run("ldd", python).stdout)[1]
    private = work.folder / "a/b/lib"
    private.mkdir(parents=True)
    work.run("cp", library, private)
    work.run("cp", os.path.realpath(python), "host")
    env = {"LD_LIBRARY_PATH": str(private), "CORESAMPLE_CACHE": str(work.folder / "cache"), "PYTHONHOME": "/usr"}
    return env, private


def test_a_build_that_cannot_be_measured_has_compiled_frames_and_a_note(work):
    # The copy has no launcher beside it, and a program that embeds it is never run twice.
    env, _ = a_pypy_in_a_private_folder(work)
    work.write("hot.py", HOT + "burn()")
    recording = work.record("./host", "-S", "hot.py", env=env)
    assert "could not be measured" in " ".join(recording.stderr.split())
    assert recording.stacks().share(*INLINED) > 0.5


def attach(work, pypy, text, *options):
    """Records a program from the moment at which it prints, when its code has long been compiled."""
    work.write("hot.py", HOT)
    with work.start(pypy, work.write("main.py", text), stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            done = work.coresample("attach", process.pid, "--rate", 500, "--duration", 1.5, "-o", "a.csprof", *options)
        finally:
            process.kill()
    return work.stacks("a.csprof"), done.stderr


def test_attach_names_inlined_functions_and_says_that_they_lack_lines(work, pypy):
    program = """
        import hot
        hot.burn(0.3)
        print(flush=True)
        hot.burn(300)  # @main
    """
    stacks, summary = attach(work, pypy, program)
    assert stacks.whole().under("<module>@main", ">burn@burn", ">repeat", "spin").share_of(stacks) > 0.9, stacks
    inlined = [">outer", ">inner@=hot.py"] if MAP_HAS_INLINING else []
    assert stacks.share("<lambda>", ">spin", *inlined, "$") > 0.8, stacks
    assert ("which functions it has inlined" in summary) != MAP_HAS_INLINING
    assert stacks.share("spin", "spin") < 0.02, stacks
    assert "whose lines only `coresample run` can give" in summary and "JIT log" not in summary
    quality = json.loads(work.coresample("report", "--json", "a.csprof").stdout)["quality"]
    assert quality["with_lines"] < 0.2 and quality["named"] > 0.9


@pytest.mark.skipif(not MAP_HAS_INLINING, reason="needs a PyPy whose map has inlined functions")
def test_attach_puts_collections_and_waits_under_their_inlined_function(work, one_pypy):
    program = """
        import time
        kept = [None] * 4096
        def allocate(n):
            kept[n & 4095] = [n, n, str(n), (n, kept)]
        def nap(seconds):
            time.sleep(seconds)
        def work(naps, seconds):
            for n in range(100_000):
                allocate(n)
            for n in range(naps):
                nap(seconds)
        for _ in range(10):
            work(500, 1e-6)
        print(flush=True)
        while True:
            work(3, 0.02)
    """
    stacks, _ = attach(work, one_pypy, program, "--clock", "wall")
    assert stacks.with_state("[gc]").share("work", ">allocate") > 0.8, stacks.with_state("[gc]")
    assert stacks.with_state("[sleep]").share("work", ">nap") > 0.8, stacks.with_state("[sleep]")
