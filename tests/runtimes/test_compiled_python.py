"""Python that Nuitka or mypyc has compiled: the names that were written, callers above callees, and no line of C."""

import os

import pytest

ROUTES = """
import time
from typing import Callable, Iterator

def heavy() -> int:
    total, end = 0, time.process_time() + 0.3
    while time.process_time() < end:
        for i in range(20000):
            total += i * i % 7
    return total

class Router:
    def walk(self) -> Iterator[int]:
        yield heavy()

    def plan(self, through: Callable[[Callable[[], int]], object]) -> None:
        def inner() -> int:
            return heavy() + 1
        for _ in self.walk():
            through(inner)
"""
MAIN = """
import ctypes, routes
def through(call):
    ctypes.CDLL("./relay.so").relay(ctypes.CFUNCTYPE(ctypes.c_int)(call))
routes.Router().plan(through)
"""
RELAY = "int relay(int (*call)(void)) { return call() + 1; }"


def check(work, python):
    recording, plan, heavy = work.record(python, "main.py"), "Router.plan", "heavy"
    assert "Nuitka and mypyc keep none" in " ".join(recording.stderr.split())
    stacks = recording.stacks().under(heavy)
    assert stacks.share("<module>", f">{plan}", ">Router.walk", f">{heavy}") > 0.35, stacks
    assert stacks.share(plan, ">through", ">relay", f">{plan}.<locals>.inner", f">{heavy}") > 0.35, stacks
    for stack, _ in stacks.rows:
        assert [frame.name for frame in stack].count(heavy) == 1
        assert not any(frame.line for frame in stack if "Router" in frame.name or frame.name == heavy)


@pytest.fixture
def built(work):
    work.write("routes.py", ROUTES)
    work.write("main.py", MAIN)
    work.compile("relay.c", RELAY)

    def build(*command, flags):
        work.run(*command, "routes.py", env={"CFLAGS": flags, "XDG_CACHE_HOME": os.fspath(work.folder)})
        (library,) = work.folder.glob("routes.*.so")
        return library

    return build


def test_nuitka_with_symbols_and_without(work, python, built):
    library = built(python, "-m", "nuitka", "--module", "--unstripped", "--lto=no", "--quiet", flags="-O0")
    check(work, python)
    work.run("strip", library)
    check(work, python)


def test_mypyc(work, python, built):
    built(python, "-m", "mypyc", flags="-O0 -g")
    check(work, python)
