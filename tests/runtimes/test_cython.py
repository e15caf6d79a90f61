"""Cython functions under the names and at the lines that their author wrote."""

import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import ROOT, interpreter, require

PROGRAMS = ROOT / "tests/programs/cython"
INCLUDE = sysconfig.get_paths()["include"]

# The frames between `measured` and `burn`, all of them.
STACKS = [
    ["shapes.plain@plain"],
    ["shapes.both@both", "shapes.inner@inner"],
    ["shapes.calls_exported@calls_exported", "shapes.exported@exported"],
    ["shapes.sum_2d@sum_2d"],
    ["shapes.fused@fused"],
    ["shapes.closures@closures", "shapes.closures.nested@nested"],
    ["shapes.closures@closures", "shapes.closures.<lambda>@anonymous"],
    ["shapes.included@included"],
    ["shapes.Vector.__getitem__@getitem"],
    ["shapes.Vector.norm@norm"],
    ["shapes.Vector.length@length"],
    ["shapes.Vector.length (setter)@set_length"],
    ["shapes.Ordinary.method@method"],
    ["shapes.recursive@recursive", *2 * ["shapes.countdown@countdown"], "shapes.countdown@bottom"],
    ["shapes.expression@expression", "shapes.expression.<genexpr>@expression"],
    ["shapes.calls_back@calls_back", "callback@callback", "shapes.plain@plain"],
    ["<lambda>", "shapes.generator@generator"],
]

SMALL = """
    # cython: cdivision=True
    def spin(double c):
        cdef double x = c + 1
        cdef long i
        for i in range(8000000):
            x = c / (c / (c / (c / (c / (c / x)))))  # @spin
        return x
"""
SPIN = [sys.executable, "-c", "import small; small.spin(1.5)"]


def cython(work, *arguments, version="3"):
    if version == "3":
        pytest.importorskip("Cython")
        return work.run(sys.executable, "-m", "cython", "-3", *arguments)
    folder = Path(os.environ.get("CORESAMPLE_TEST_OLD_CYTHON", Path(sys.prefix, "old-cython")))
    if not (folder / "Cython").exists():
        pytest.skip(f"needs Cython 0.29: pip install --target {folder} -r tests/requirements-old-cython.txt")
    return work.run(sys.executable, "-m", "cython", "-2", *arguments, env={"PYTHONPATH": str(folder)})


def link(work, source, *flags, include=INCLUDE):
    compiler = require("g++" if source.endswith(".cpp") else "gcc")
    work.run(compiler, "-shared", "-fPIC", f"-I{include}", source, "-o", Path(source).stem + ".so", *flags)


def record_shapes(work, *flags, version="3", options=(), python=None):
    for path in PROGRAMS.glob("*.*"):
        work.write(path.name, path.read_text())
    cython(work, "shapes.pyx", *options, version=version)
    source = "shapes.cpp" if "--cplus" in options else "shapes.c"
    link(work, source, "-fopenmp", *flags, include=python.include if python else INCLUDE)
    return work.record(python or sys.executable, "main.py")


def build_small(work, *options):
    work.write("small.pyx", SMALL)
    cython(work, "small.pyx", *options)
    link(work, "small.c", "-O1", "-g")


def functions(recording):
    return {row["function"]["name"]: row["function"] for row in json.loads(recording.report("--json"))["rows"]}


def assert_spin_has_its_line(recording):
    assert recording.stacks().under("small.spin").share("small.spin@spin") > 0.8
    assert "x = c / (c /" in recording.stderr
    assert "Cython lines are missing" not in recording.stderr


def assert_spin_has_no_line(recording, reason):
    frames = {frame for stack, _ in recording.stacks().rows for frame in stack if frame.name == "small.spin"}
    assert [(frame.file, frame.line) for frame in frames] == [("small.so", None)]
    assert re.search(f"Cython lines are missing in small.so, because .*{reason}", " ".join(recording.stderr.split()))


@pytest.mark.parametrize(
    "version, options, flags, python",
    [
        ("3", [], "-O2", None),
        ("3", ["--cplus"], "-O0", None),
        ("3", ["--line-directives"], "-O0", None),
        ("0.29", [], "-O2", "2.7"),
        ("0.29", ["--cplus", "--line-directives"], "-O0", "3.9"),
    ],
    ids=lambda value: "".join(value or ""),
)
def test_each_kind_of_function_is_one_frame_at_its_line(work, version, options, flags, python):
    python = python and interpreter(python)
    recording = record_shapes(work, "-g", flags, version=version, options=options, python=python)
    stacks = recording.stacks()
    for steps in STACKS:
        assert stacks.under("measured", *(f">{step}" for step in steps), ">burn@=burn.h").seconds, (steps, stacks)
    assert stacks.under("shapes.<module>@top", ">burn").seconds
    assert stacks.under("shapes.parallel", "shapes.parallel (prange body)@parallel", ">burn").seconds
    assert stacks.under("shapes.own_work").share("measured", ">shapes.own_work@own_work", "$") > 0.7

    everything = recording.stacks("--all-frames")
    frames = {frame for stack, _ in everything.rows for frame in stack}
    assert not [frame for frame in frames if re.match(r"_Z|__pyx_(pw|pf|f|gb|fuse)_", frame.name)]
    assert not [frame for frame in frames if frame.file in ("shapes.c", "shapes.cpp", "cython_utility")]
    if flags == "-O0":
        assert everything.under("shapes.plain", ">shapes.plain@plain").seconds, "the recording keeps the wrapper"
    found = functions(recording)
    assert (found["shapes.plain"]["layer"], found["burn"]["layer"]) == ("cython", "native")


@pytest.mark.parametrize("version, python", [("3", None), ("0.29", "2.7")])
@pytest.mark.parametrize("naming", ["exact", "inferred"])
def test_names_need_neither_debug_information_nor_symbols(work, version, python, naming):
    flags = ["-O1", "-s"] if naming == "inferred" else ["-O1"]
    recording = record_shapes(work, *flags, version=version, python=python and interpreter(python))
    stacks, found = recording.stacks(), functions(recording)
    names = ["plain", "both", "sum_2d", "fused", "included", "recursive", "closures", "calls_back", "Ordinary.method"]
    for name in [*names, "Vector.norm", "Vector.length", "Vector.length (setter)", "Vector.__getitem__"]:
        assert stacks.under("measured", f"shapes.{name}@=shapes.so").seconds, (name, stacks)
        assert (found[f"shapes.{name}"]["layer"], found[f"shapes.{name}"]["name_kind"]) == ("cython", naming)
    doubled = {outer.name for stack, _ in stacks.rows for outer, inner in zip(stack, stack[1:]) if outer == inner}
    assert {name for name in doubled if name.startswith("shapes.")} == {"shapes.countdown"}
    assert stacks.under("shapes.recursive", "shapes.countdown", ">shapes.countdown").seconds
    for name in "generator", "expression.<genexpr>", "closures.nested", "closures.<lambda>", "<module>":
        assert f"shapes.{name}" in stacks.names


def test_a_name_that_is_not_ascii_in_a_package(work):
    work.write("pkg/__init__.py", "")
    work.write("pkg/small.pyx", SMALL.replace("def spin", "def größe") + "    # */ café /*\n")
    cython(work, "pkg/small.pyx")
    link(work, "pkg/small.c", "-g", "-o", "pkg/small.so")
    stacks = work.record(sys.executable, "-c", "from pkg import small; small.größe(1.5)").stacks()
    assert stacks.under("pkg.small.größe@spin").seconds


def test_a_build_outside_the_source_tree(work):
    pytest.importorskip("setuptools")
    work.write("src/small.pyx", SMALL)
    work.write(
        "setup.py",
        """
        from Cython.Build import cythonize
        from setuptools import setup
        setup(ext_modules=cythonize("src/small.pyx", build_dir="build/generated"))
        """,
    )
    work.run(sys.executable, "setup.py", "build_ext", "--build-lib", "lib", env={"CFLAGS": "-O1 -g"})
    assert_spin_has_its_line(work.record("sh", "-c", 'cd lib && exec "$@"', "sh", *SPIN))


def test_pyximport(work, tmp_path_factory):
    pytest.importorskip("setuptools")
    work.write("src/small.pyx", SMALL)
    cache = str(tmp_path_factory.mktemp("pyxbld"))
    code = f"import pyximport; pyximport.install(build_dir={cache!r}); import small"
    env = {"CFLAGS": "-O1 -g", "PYTHONPATH": str(work.folder / "src")}
    work.run(sys.executable, "-c", code, env=env)
    assert_spin_has_its_line(work.record(sys.executable, "-c", f"{code}; small.spin(1.5)", env=env))


def test_source_path_finds_moved_files(work, tmp_path_factory):
    build_small(work)
    moved = tmp_path_factory.mktemp("moved")
    for name in "small.c", "small.pyx":
        shutil.copy(work.folder / name, moved)
        (work.folder / name).unlink()
    assert_spin_has_no_line(work.record(*SPIN), "small.c was not found.*--source-path")
    for rule in moved, f"{work.folder}={moved}":
        assert_spin_has_its_line(work.record(*SPIN, options=["--source-path", rule]))


def test_a_source_path_that_does_not_exist_is_refused(work):
    done = work.coresample("run", "--source-path", "/build=nowhere", "--", "echo", "ran", status=2)
    assert "--source-path" in done.stderr and "folder" in done.stderr and not done.stdout


def test_line_directives_need_no_c_file(work):
    build_small(work, "--line-directives")
    (work.folder / "small.c").unlink()
    assert_spin_has_its_line(work.record(*SPIN))


def test_stale_files_are_noticed(work):
    build_small(work)
    built = (work.folder / "small.so").stat().st_mtime

    def regenerate(text, age):
        work.write("small.pyx", text)
        cython(work, "small.pyx")
        os.utime(work.folder / "small.c", (built - age, built - age))

    work.write("small.pyx", "    # A new first line.\n" + SMALL)
    assert_spin_has_no_line(work.record(*SPIN), "small.pyx has changed")
    regenerate("    # No line of the C file moves.\n" + SMALL, age=-5)
    assert_spin_has_no_line(work.record(*SPIN), "small.c is stale")
    regenerate(SMALL.replace("        return x", "        x += 1\n        return x"), age=5)
    assert_spin_has_no_line(work.record(*SPIN), "small.c is stale")
    regenerate(SMALL, age=5)
    assert_spin_has_its_line(work.record(*SPIN))


def test_the_example_accounts_for_what_timeit_measures(work):
    for name in "geo.pyx", "timing.py":
        shutil.copy(ROOT / "examples/great_circle" / name, work.folder)
    cython(work, "geo.pyx")
    link(work, "geo.c", "-O1", "-g", "-lm")
    recording = work.record(sys.executable, "timing.py")
    stacks = recording.stacks()
    assert stacks.whole().share_of(stacks) > 0.97
    assert stacks.under("timeit", "all_in_python").share("distance@=timing.py") > 0.5
    assert stacks.under("timeit", "loop_in_python", "geo.distance@=geo.pyx", ">geo.great_circle@=geo.pyx").seconds
    in_cython = stacks.under("timeit", "all_in_cython")
    assert in_cython.share("geo.route@=geo.pyx", ">geo.great_circle@=geo.pyx") > 0.8
    modules = json.loads(recording.report("--json", "--by", "module", "--focus", "all_in_cython"))["rows"]
    assert sum(row["self"]["share"] for row in modules if row["name"].startswith("libm")) > 0.4
