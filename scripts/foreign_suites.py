"""Runs CPython's or NumPy's own tests with and without coresample, and lists each test whose result differs.

    PYTHON scripts/foreign_suites.py cpython [TEST...]      PYTHON needs its `test` package
    PYTHON scripts/foreign_suites.py numpy [MODULE...]      PYTHON needs numpy, pytest, hypothesis, meson and ninja

Without names, the whole suite runs. A test that differs is run once more both ways, since some are flaky by themselves.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

TOOL = os.environ.get("CORESAMPLE", str(Path(__file__).resolve().parents[1] / "target/release/coresample"))
OUTCOMES = {"failure", "error", "skipped"}


def results(suite: str, name: str, prefix: list[str], options: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "results.xml")
        if suite == "cpython":
            command = ["test", "--timeout", "1200", "--junit-xml", str(report), *options, name]
        else:
            command = ["pytest", "-m", "not slow", "-p", "no:cacheprovider", f"--junit-xml={report}", *options]
            command += ["--pyargs", name]
        done = subprocess.run(
            [*prefix, sys.executable, "-m", *command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
        found = {f"{name} as a whole": f"status {done.returncode}"}
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
            label = ".".join(filter(None, [case.get("classname"), case.get("name")]))
            found[label] = next((child.tag for child in case if child.tag in OUTCOMES), "passed")
        return found


def whole(suite: str) -> list[str]:
    if suite == "numpy":
        return ["numpy"]
    return subprocess.check_output([sys.executable, "-m", "test", "--list-tests"], text=True).split()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["cpython", "numpy"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--rate", default="1000")
    parser.add_argument("--option", action="append", default=[], help="for the suite's own runner")
    arguments = parser.parse_args()
    profiler = [os.path.abspath(TOOL), "run", "-q", "--engine", arguments.engine, "--rate", arguments.rate, "--"]

    passed = differing = 0
    for name in arguments.names or whole(arguments.suite):
        suspects: set[str] | None = None
        for _ in range(2):
            bare, profiled = (results(arguments.suite, name, prefix, arguments.option) for prefix in ([], profiler))
            different = {test for test in bare.keys() | profiled.keys() if bare.get(test) != profiled.get(test)}
            for test in sorted((suspects or set()) ^ different if suspects else []):
                print(f"  {test}: differed in one run of two")
            suspects = different if suspects is None else suspects & different
            if not suspects:
                break
        for test in sorted(suspects or []):
            print(f"  {test}: {bare.get(test)} bare, {profiled.get(test)} profiled")
        passed += list(profiled.values()).count("passed")
        differing += len(suspects or [])
        print(f"{name}: {len(bare) - 1} tests, {len(suspects or [])} differ", flush=True)
    print(f"{passed} passed under the profiler, {differing} differ")
    return 1 if differing or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
