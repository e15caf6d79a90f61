"""pybind11, nanobind and PyO3: functions have the names that Python calls them by, also in a stripped module."""

import importlib.util
import shutil
import sysconfig
from pathlib import Path

import pytest
from harness import require
from harness.catching_up import CATCH_UP

REPEAT = f"""{CATCH_UP}
import time
def repeat(call, *arguments):
    end = time.process_time() + 0.25
    while time.process_time() < end: call(*arguments)
"""
MESH = """
static double spin(double x, long steps) __attribute__((always_inline));
static inline double spin(double x, long steps) {
    for (long i = 0; i < steps; i++) x = x / 1.0001 + 0.5;
    return x;
}
struct Mesh {
    double height = 1;
    double smooth(long steps) { return height = spin(height, steps); }
    double refine(long steps) { return height = spin(height + 1, steps); }
};
double flatten(long steps) { return spin(3, steps); }
MODULE(mesh, module) {
    tool::class_<Mesh>(module, "Mesh").def(tool::init<>()).def("smooth", &Mesh::smooth).def("refine", &Mesh::refine);
    module.def("flatten", &flatten);
    module.def("twist", [](long steps) { return spin(4, steps); });
}
"""
CALLS = """
import mesh
def smooth(): repeat(mesh.Mesh().smooth, 1_000_000)
def refine(): repeat(mesh.Mesh().refine, 1_000_000)
def flatten(): repeat(mesh.flatten, 1_000_000)
def twist(): repeat(mesh.twist, 1_000_000)
smooth(), refine(), flatten(), twist()
# The names are read from the process, so it must outlive the first look at each function.
catch_up()
"""


def folder_of(package):
    return Path(importlib.util.find_spec(package).origin).parent


@pytest.mark.parametrize(("tool", "macro"), [("pybind11", "PYBIND11_MODULE"), ("nanobind", "NB_MODULE")])
def test_a_stripped_module_in_cpp(work, python, tool, macro):
    home = folder_of(tool)
    flags = ["-std=c++17", "-fPIC", "-fvisibility=hidden", "-DNDEBUG", f"-I{sysconfig.get_path('include')}"]
    flags += [f"-I{home}/include", f"-I{home}/ext/robin_map/include"]
    if tool == "nanobind":
        work.run(require("g++"), *flags, "-c", home / "src/nb_combined.cpp", "-o", "runtime.o")
    source = f"#include <{tool}/{tool}.h>\nnamespace tool = {tool};\n{MESH.replace('MODULE', macro)}"
    more = ["-O1", "runtime.o"] if tool == "nanobind" else ["-O0"]
    work.compile("mesh.cpp", source, *flags, *more, "-g0", "-s")
    stacks = work.record(python, work.write("main.py", REPEAT + CALLS)).stacks()
    names = {
        "smooth": "mesh.Mesh.smooth",
        "refine": "mesh.Mesh.refine",
        "flatten": "mesh.flatten",
        "twist": "mesh.twist",
    }
    for caller, name in names.items():
        below = stacks.under(f"{caller}@=main.py")
        assert below.share(name) > 0.9, below
        assert below.names & set(names.values()) == {name}


def test_a_published_pybind11_module_with_symbols_but_no_lines(work, python):
    code = "import numpy, scipy.spatial.distance as d\nx = numpy.ones((300, 300))\nrepeat(d.cdist, x, x, 'cityblock')"
    stacks = work.record(python, work.write("main.py", f"{REPEAT}{code}\ncatch_up()")).stacks().under("repeat")
    assert stacks.share("_distance_pybind.cdist_cityblock") > 0.8, stacks
    assert stacks.where(lambda stack: any("cpp_function::" in frame.name for frame in stack)).share_of(stacks) < 0.1


@pytest.mark.parametrize(("is_stripped", "name"), [(False, "<rpds::HashTrieSetPy>::union"), (True, "union")])
def test_a_published_pyo3_module(work, python, is_stripped, name):
    copy = shutil.copytree(folder_of("rpds"), work.folder / "rpds")
    if is_stripped:
        work.run("strip", *copy.glob("*.so"))
    code = "import rpds\nrepeat(rpds.HashTrieSet(range(9999)).union, rpds.HashTrieSet(range(5000, 15000)))"
    stacks = work.record(python, work.write("main.py", REPEAT + code)).stacks().under("repeat")
    assert stacks.share(name) > 0.4, stacks
    assert not [name for name in stacks.names if "__pymethod" in name]
