"""Each table of offsets against the interpreter's real headers, and the line tables against the interpreter itself."""

import re
from bisect import bisect_right

import pytest
from harness import ROOT, find_interpreters, interpreter, require
from harness.interpreters import VERSIONS

TABLES = ROOT / "target/debug/examples/layout"  # `cargo test` builds it.
INSTALLED = [found for found in find_interpreters() if not found.label.startswith("pypy")]


def check(work, python, *defines):
    version = python.label.rstrip("td")
    folders = [f"-I{python.include}/{folder}" for folder in ("", "internal", "internal/mimalloc")]
    work.run(require("gcc"), "-w", *folders, *defines, ROOT / "tests/programs/layout.c", "-o", "probe")
    real = {name: int(offset) for name, offset in map(str.split, work.run("./probe").stdout.splitlines())}

    build = ["free-threaded"] * ("t" in python.label or "-DPy_GIL_DISABLED" in defines)
    build += ["trace-refs"] * ("-DPy_TRACE_REFS" in defines)
    table = {
        name: int(offset) for name, offset in re.findall(r"(\w+): (\d+),", work.run(TABLES, version, *build).stdout)
    }
    # From 3.13 the interpreter states these itself, so only the places of those statements are our data.
    stated = {name.removeprefix("debug_") for name in real if name.startswith("debug_")}
    names = {name for name in table if name not in stated and (stated or not name.startswith("debug_"))}
    assert len(real) > 15 and set(real) <= set(table)
    assert {name: table[name] for name in names} == {name: real.get(name, 0) for name in names}


@pytest.mark.parametrize("python", INSTALLED, ids=lambda found: f"{found.label}-{found.origin}")
def test_every_installed_interpreter(work, python):
    check(work, python)


@pytest.mark.parametrize("version", VERSIONS)
def test_builds_with_larger_objects(work, version):
    python = interpreter(version)
    has_free_threading = version.rstrip("t") in ("3.13", "3.14", "3.15")
    check(work, python, "-DPy_GIL_DISABLED" if has_free_threading else "-DPy_TRACE_REFS")


def check_objects(work, python, *defines):
    folders = [f"-I{python.include}/{folder}" for folder in ("", "internal", "internal/mimalloc")]
    work.run(require("gcc"), "-w", *folders, *defines, ROOT / "tests/programs/object_layout.c", "-o", "probe")
    real = {name: int(offset) for name, offset in map(str.split, work.run("./probe").stdout.splitlines())}
    build = ["free-threaded"] * ("t" in python.label or "-DPy_GIL_DISABLED" in defines)
    build += ["trace-refs"] * ("-DPy_TRACE_REFS" in defines)
    printed = work.run(TABLES, python.label.rstrip("td"), "objects", *build).stdout
    table = {name: int(offset) for name, offset in re.findall(r"(\w+): (\d+),", printed)}
    # No header has the structure of a task.
    del table["task_waiter_from_end"]
    assert len(real) > 6 and table == {name: real.pop(name, 0) for name in table} and not real


@pytest.mark.parametrize("version", VERSIONS[VERSIONS.index("3.9") :])
def test_the_objects_that_tasks_are_made_of(work, version):
    python = interpreter(version)
    check_objects(work, python)
    if version in ("3.9", "3.10", "3.11", "3.12", "3.15"):
        check_objects(work, python, "-DPy_GIL_DISABLED" if version == "3.15" else "-DPy_TRACE_REFS")


LINES = """
import binascii, dis, sys, types
def every(code):
    return [code] + [inner for each in code.co_consts if isinstance(each, types.CodeType) for inner in every(each)]
for module in "argparse", "inspect", "tarfile":
    path = __import__(module).__file__.rstrip("c")
    for code in every(compile(open(path, "rb").read(), path, "exec")):
        is_new = hasattr(code, "co_lines")
        starts = [(start, line) for start, _, line in code.co_lines()] if is_new else dis.findlinestarts(code)
        table = binascii.hexlify(code.co_linetable if is_new else code.co_lnotab).decode()
        starts = ["%d:%d" % (start, line or 0) for start, line in starts if start < len(code.co_code)]
        sys.stdout.write("%d %s|%s\\n" % (code.co_firstlineno, table, " ".join(starts)))
"""


@pytest.mark.parametrize("version", [version for version in VERSIONS if not version.endswith("t")])
def test_line_tables_decode_as_the_interpreter_does(work, version):
    tables, expected = zip(*(row.split("|") for row in work.run(interpreter(version), "-c", LINES).stdout.splitlines()))
    decoded = work.run(TABLES, version, "lines", input="\n".join(tables) + "\n").stdout.splitlines()
    assert len(decoded) == len(expected) > 300

    def pairs(row):
        return [tuple(map(int, pair.split(":"))) for pair in row.split()]

    for ours, theirs in zip(map(pairs, decoded), map(pairs, expected)):
        assert [(start, ours[bisect_right(ours, start, key=lambda pair: pair[0])][1]) for start, _ in theirs] == theirs
