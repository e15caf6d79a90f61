"""A tail-calling CPython reads like any other build. docs/testing.md says how to get one."""

import json
import sys

import pytest
from harness import ROOT, find_interpreters, require
from harness.interpreters import MAY_BE_GONE

MISSING = pytest.param(None, marks=pytest.mark.skip(f"needs a tail-calling CPython; {MAY_BE_GONE}"))
pytestmark = pytest.mark.parametrize(
    "python", [found for found in find_interpreters() if found.tail_calls] or [MISSING], ids=str
)

# `spin` allocates nothing, and so calls nothing. `resume` keeps entering and leaving the eval function.
PROGRAM = """
    import itertools, time
    def spin(x=True):
        for _ in itertools.repeat(None, 20000):
            x = not x; x = not x; x = not x; x = not x; x = not x; x = not x; x = not x; x = not x  # @spin
    def patient():
        while True:
            try: yield 1
            except KeyError: pass
    def resume():
        generator = patient()
        sum(itertools.islice(generator, 10000))
        for _ in range(1000): generator.throw(KeyError)
    while time.process_time() < 1:
        spin(), resume()
"""


def test_python_functions_have_their_own_time(work, python):
    recording = work.record(python, work.write("main.py", PROGRAM))
    rows = json.loads(recording.report("--json", "--all", "--all-frames"))["rows"]
    times = {row["function"]["name"]: row for row in rows}
    assert times["spin"]["self"]["ns"] > 0.6 * times["spin"]["total"]["ns"]
    assert [name for name in times if "_TAIL_CALL_" in name] == []


@pytest.mark.parametrize("case", ["python", "cpp"])
def test_truth(work, python, case):
    if case == "cpp":
        assert require("g++") and python.include
    print(work.run(sys.executable, ROOT / "tests/truth/score.py", "--python", python, case).stdout)
