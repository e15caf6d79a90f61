"""Runs CPython's or NumPy's own tests with and without coresample, and lists each test whose result differs.

    PYTHON scripts/foreign_suites.py cpython [TEST...]      PYTHON needs its `test` package
    PYTHON scripts/foreign_suites.py numpy [numpy/PATH...]  PYTHON needs numpy, pytest, hypothesis, meson and ninja

Without names, the whole suite runs. A test that differs is run once more both ways, since some are flaky by themselves.
"""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

TOOL = os.environ.get("CORESAMPLE", str(Path(__file__).resolve().parents[1] / "target/release/coresample"))
OUTCOMES = {"failure", "error", "skipped"}


class Comparison(NamedTuple):
    passed: int
    differing: int
    lines: list[str]


def results(suite: str, name: str, prefix: list[str], options: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "results.xml")
        if suite == "cpython":
            command = ["test", "--timeout", "1200", "--junit-xml", str(report), *options, name]
        else:
            command = ["pytest", "-m", "not slow", "-p", "no:cacheprovider", f"--junit-xml={report}", *options]
            command += [str(numpy_folder().parent / name)]
        done = subprocess.run(
            [*prefix, sys.executable, "-m", *command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
        found = {f"{name} as a whole": f"status {done.returncode}"}
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
            label = ".".join(filter(None, [case.get("classname"), case.get("name")]))
            found[label] = next((child.tag for child in case if child.tag in OUTCOMES), "passed")
        return found


def numpy_folder() -> Path:
    spec = importlib.util.find_spec("numpy")
    assert spec and spec.origin, "this Python has no NumPy"
    return Path(spec.origin).parent


def whole(suite: str) -> list[str]:
    if suite == "numpy":
        package = numpy_folder()
        folders = sorted(folder for folder in package.rglob("tests") if any(folder.glob("test_*.py")))
        return [str(folder.relative_to(package.parent)) for folder in folders]
    return subprocess.check_output([sys.executable, "-m", "test", "--list-tests"], text=True).split()


def compare(suite: str, name: str, profiler: list[str], options: list[str]) -> Comparison:
    def attempt() -> tuple[dict[str, str], dict[str, str], set[str]]:
        bare, profiled = (results(suite, name, prefix, options) for prefix in ([], profiler))
        return bare, profiled, {test for test in bare.keys() | profiled.keys() if bare.get(test) != profiled.get(test)}

    bare, profiled, first = attempt()
    second = first
    if first:
        bare, profiled, second = attempt()
    lines = [f"  {test}: differed in one run of two" for test in sorted(first ^ second)]
    lines += [f"  {test}: {bare.get(test)} bare, {profiled.get(test)} profiled" for test in sorted(first & second)]
    lines += [f"{name}: {len(bare) - 1} tests, {len(first & second)} differ, {bare[f'{name} as a whole']} bare"]
    return Comparison(list(profiled.values()).count("passed"), len(first & second), lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["cpython", "numpy"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--rate", default="1000")
    parser.add_argument("--memory", action="store_true", help="sample allocations too")
    parser.add_argument("--jobs", type=int, default=1, help="how many modules run at once")
    parser.add_argument("--option", action="append", default=[], help="for the suite's own runner")
    arguments = parser.parse_args()
    profiler = [os.path.abspath(TOOL), "run", "-q", "--engine", arguments.engine, "--rate", arguments.rate]
    profiler += ["--memory", "--"] if arguments.memory else ["--"]

    # A shell's `&` has it ignored, and some tests then wait for it for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    passed = differing = 0
    names = arguments.names or whole(arguments.suite)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        jobs = [pool.submit(compare, arguments.suite, name, profiler, arguments.option) for name in names]
        for found in (job.result() for job in as_completed(jobs)):
            print(*found.lines, sep="\n", flush=True)
            passed, differing = passed + found.passed, differing + found.differing
    print(f"{passed} passed under the profiler, {differing} differ")
    return 1 if differing or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
