import os
import signal
import subprocess
import sys

import pytest
from harness import Workspace
from harness.interpreters import MAY_BE_GONE
from harness.running import Running

# These change what reports look like. pytest's own use of readline sets the first for its workers.
for name in "COLUMNS", "NO_COLOR", "FORCE_COLOR", "CLICOLOR_FORCE":
    os.environ.pop(name, None)
# Some distributions set it for everyone, and no test may depend on a server of theirs.
os.environ.pop("DEBUGINFOD_URLS", None)
# A shell's `&` and nohup ignore these, which the programs that the tests end by them would inherit.
for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def work(tmp_path):
    assert Workspace.tool.exists(), "build the tool first: cargo build --release"
    return Workspace(tmp_path)


@pytest.fixture
def running(work):
    started = Running(work)
    yield started
    started.end()


@pytest.fixture
def python():
    """The interpreter that has the packages in requirements.txt."""
    return sys.executable


@pytest.fixture(scope="session")
def perf_events(tmp_path_factory):
    output = tmp_path_factory.mktemp("perf") / "probe.csprof"
    done = subprocess.run(
        [Workspace.tool, "run", "--engine", "perf", "-o", output, "true"], capture_output=True, text=True
    )
    if "perf events are not allowed" in done.stderr:
        pytest.skip("needs perf events")


@pytest.fixture(params=["perf", "timer"])
def engine(request):
    if request.param == "perf":
        request.getfixturevalue("perf_events")
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CORESAMPLE_NO_SKIPS") and MAY_BE_GONE not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipping is forbidden here: {report.longrepr}"
    return report
