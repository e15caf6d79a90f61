"""Modules without symbols: what can be recovered is named and marked, and the rest is one frame per function."""

import json
import re
import sys

import pytest
from harness import ROOT, interpreter

MAIN = """
    import os, ext
    grid = ext.Grid()
    def measured(work):
        end = sum(os.times()[:2]) + 0.06
        while sum(os.times()[:2]) < end:
            work()
    for work in ext.step, ext.left, grid.relax, grid, lambda: grid.size, lambda: grid[0], lambda: -grid:
        measured(work)
"""


@pytest.mark.parametrize(
    "version, flags",
    [("2.7", []), ("3.12", []), ("3.12", ["-DFROM_SPEC"]), ("3.14t", []), ("3.15", ["-Wl,-z,pack-relative-relocs"])],
    ids="".join,
)
def test_tables_and_slots_give_names(work, version, flags):
    python = interpreter(version)
    source = (ROOT / "tests/programs/stripped/ext.c").read_text()
    library = work.compile("ext.c", source, f"-I{python.include}", *flags)
    symbols = {row.split()[-1]: row.split()[0].lstrip("0") for row in work.run("nm", library).stdout.splitlines()}
    burn, either = (f"ext.so+0x{symbols[name]}" for name in ("burn", "either"))
    work.run("strip", library)
    work.write("main.py", MAIN)
    recording = work.record(python, "main.py")

    stacks = recording.stacks().under("measured", burn)
    callers = {stack[[frame.name for frame in stack].index(burn) - 1].name for stack, _ in stacks.rows}
    named = {f"ext.Grid.{name}" for name in ("relax", "size", "__getitem__", "__neg__", "__call__")}
    named.add("step" if version == "2.7" else "ext.step")
    assert callers == named | {either}
    functions = [row["function"] for row in json.loads(recording.report("--json"))["rows"]]
    naming = {function["name"]: function["name_kind"] for function in functions}
    assert {naming[name] for name in named} == {"inferred"}
    assert naming[burn] == "address"


def test_the_variants_of_an_indirect_function_have_its_name(work):
    source = """
        #define LOOP { for (long i = 0; i < 20000000; i++) x = 3 / (3 / x); return x; }
        static __attribute__((noipa)) double narrow(double x) LOOP
        static __attribute__((noipa)) double wide(double x) LOOP
        static __attribute__((noipa)) double helper(double x) LOOP
        static volatile int has_wide = 1;
        static void *choose(void) { return has_wide ? wide : narrow; }
        double settle(double) __attribute__((ifunc("choose")));
        double other(double x) { return helper(x) + 1; }
    """
    library = work.compile("variants.c", source)
    work.run("strip", library)
    code = f"""
        import ctypes
        library = ctypes.CDLL("{library}")
        def chosen(): library.settle(ctypes.c_double(2))
        def plain(): library.other(ctypes.c_double(2))
        chosen(), plain()
    """
    stacks = work.record(sys.executable, work.write("main.py", code)).stacks()
    assert stacks.under("chosen").share("settle") > 0.9
    assert stacks.under("plain").share("other") > 0.9
    assert "settle" not in stacks.under("plain").names


def test_pandas_as_it_is_shipped(work):
    pytest.importorskip("pandas")
    code = """
        import numpy as np, pandas as pd
        series = pd.Series(np.arange(1e6))
        def measured():
            for _ in range(10):
                series.groupby(series % 7).sum(), series.rolling(50).var()
        measured()
    """
    stacks = work.record(sys.executable, work.write("job.py", code)).stacks().under("measured")
    assert stacks.under("sum@=groupby.py", "pandas._libs.groupby.group_sum").seconds
    assert stacks.under("var@=rolling.py", "pandas._libs.window.aggregations.roll_var").seconds
    assert not [name for name in stacks.names if re.match("__pyx_(fuse|pw|pf)", name)]


def test_a_separate_debug_file_and_moved_sources_restore_lines(work, tmp_path_factory):
    source = """
        static __attribute__((noinline)) double hidden(double x) {
            for (long i = 0; i < 20000000; i++) x = 3 / (3 / x);  // @hidden
            return x;
        }
        int main(int count, char **arguments) { return hidden(count) > 9; }
    """
    program = work.compile("src/spin.c", source, "-Wl,--build-id", output="spin")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    work.run("objcopy", "--only-keep-debug", program, elsewhere / "spin.debug")
    work.run("strip", program)
    (work.folder / "src").rename(elsewhere / "src")
    assert "hidden" not in work.record(program).stacks().names
    env = {"CORESAMPLE_DEBUG_PATH": f"/nowhere:{elsewhere}"}
    recording = work.record(program, env=env, options=["--source-path", elsewhere])
    assert recording.stacks().share("hidden@hidden") > 0.8
    assert "x = 3 / (3 / x)" in recording.stderr
