"""`pytest --coresample`"""

import re

import pytest
from harness import ROOT

SUITE = """
    import asyncio, time
    import pytest

    def test_sleeps():
        time.sleep(0.6)  # @sleep

    @pytest.mark.parametrize("size", [20000])
    def test_computes(size):
        end = time.thread_time() + 0.2
        while time.thread_time() < end: sum(range(size))  # @compute

    def test_awaits():
        async def nap():
            await asyncio.sleep(0.9)  # @await
        asyncio.run(nap())

    def test_fails():
        assert False
"""


def run(work, python, *options, **more):
    work.write("test_suite.py", SUITE)
    # The package is not installed here, so the plugin has to be named.
    command = [python, "-m", "pytest", "-p", "coresample._pytest", "-p", "xdist", "-W", "error", *options]
    return work.run(*command, env={"PYTHONPATH": str(ROOT / "python"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, **more)


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_it_ends_with_the_slowest_tests_and_their_hot_lines(work, python, options):
    text = run(work, python, "--coresample", *options, status=1).stdout
    assert "1 failed, 3 passed" in text and "not sampled" not in text
    for test, marker in ("test_sleeps", "sleep"), (r"test_computes\[20000\]", "compute"), ("test_awaits", "await"):
        assert re.search(rf" s  test_suite.py::{test}\n +\d+%  test_suite.py:{work.markers[marker][1]}  ", text), text
    (path,) = work.folder.glob("coresample-*.csprof")
    stacks = work.stacks(path, "--clock", "cpu", "--region", "test_suite.py::test_computes[20000]")
    assert stacks.under("test_computes@compute").seconds == pytest.approx(0.2, rel=0.4), stacks


def test_it_does_nothing_unless_asked_and_refuses_a_missing_folder(work, python):
    assert "coresample" not in run(work, python, "-q", "-k", "computes").stdout.replace(str(work.folder), "")
    assert "does not exist" in run(work, python, "--coresample-output", "gone/x.csprof", status=4).stderr
    assert not list(work.folder.glob("*.csprof"))
