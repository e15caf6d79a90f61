"""The truth suite, run without privileges: programs that measure their own split of time."""

import os
import sys

import pytest
from harness import ROOT, Interpreter, interpreter, require
from harness.interpreters import VERSIONS

# The timer engine needs four times as long, and walks frames no differently, so by default only some cases use it.
EVERYTHING = bool(os.environ.get("CORESAMPLE_TEST_ALL"))
# On a crowded machine a case loses its CPU where it reads its clock, and gets it back at a tick. That puts it in step
# with the tick, which is all that the timer engine has.
TIMER, SECCOMP = (pytest.param(way, marks=pytest.mark.alone) for way in ("timer", "seccomp"))
WAYS = ["perf", TIMER, SECCOMP]
# It paces itself by the wall clock, so each preemption puts it in step with the tick that samples kernel time.
KERNEL = pytest.param("kernel", marks=pytest.mark.alone)
COMPILERS = {"cpp": "g++", "embedded": "g++", "stripped": "g++", "fortran": "gfortran"}


@pytest.fixture
def score(work, request):
    def score(python, case, way):
        if case in COMPILERS:
            require(COMPILERS[case])
        if case == "cpp" and isinstance(python, Interpreter):
            assert python.include
        if way in ("perf", "ptrace"):
            request.getfixturevalue("perf_events")
        options = ["--engine", "auto", "--scale", "4"] if way == "seccomp" else ["--engine", way]
        prefix = work.confined(getattr(python, "prefix", sys.prefix), seccomp=way == "seccomp")
        done = work.run(*prefix, sys.executable, ROOT / "tests/truth/score.py", "--python", python, *options, case)
        print(done.stdout)

    return score


@pytest.mark.parametrize("way", WAYS if EVERYTHING else ["perf", SECCOMP])
@pytest.mark.parametrize(
    "case", ["python", "cpp", "fortran", "numpy", KERNEL, "parallel", "cython", "numba", "stripped"]
)
def test_kinds_of_program(score, python, case, way):
    score(python, case, way)


@pytest.mark.parametrize("way", WAYS if EVERYTHING else ["perf", TIMER])
def test_interpreter_linked_into_a_custom_executable(score, way):
    python = interpreter(origin="system")
    assert python.include and python.static_library
    score(python, "embedded", way)


@pytest.mark.parametrize("way", WAYS if EVERYTHING else ["perf"])
@pytest.mark.parametrize("case", ["python", "cpp"])
@pytest.mark.parametrize("version", [*VERSIONS, "3.11d"])
def test_every_version(score, version, case, way):
    score(interpreter(version), case, way)


@pytest.mark.parametrize("case", ["python", "cpp", "cython", "parallel"])
def test_without_an_agent(score, python, case):
    score(python, case, "ptrace")


@pytest.mark.parametrize("case", ["peak", "churn"])
def test_memory(score, python, case):
    score(python, case, "perf")


# The case's own clock counts the time for which others take its CPU, and that has only a neighbouring sample's stack.
@pytest.mark.alone
@pytest.mark.parametrize("version, way", [("3.12", "perf"), ("3.12", "seccomp"), ("pypy3.9", "perf")])
def test_wall_time(score, version, way):
    score(interpreter(version), "wall", way)


@pytest.mark.alone
@pytest.mark.parametrize("version", ["3.12", "3.15"])
def test_time_by_task(score, version):
    score(interpreter(version), "tasks", "perf")
