"""Under gVisor, CPU timers are emulated, and fire even when their thread has gone to sleep."""

import shutil

import pytest
from harness import ROOT
from harness.comparison import build, report
from harness.interpreters import FETCHED

WARNING = "This kernel emulates CPU timers"


@pytest.fixture
def sandbox(work):
    """Runs a command in the test's folder, and returns its output and errors as one text."""
    runsc = shutil.which("runsc") or shutil.which(FETCHED / "gvisor/usr/bin/runsc") or pytest.skip("needs runsc")
    options = [f"--root={work.folder / 'state'}", "--rootless", "--network=none", "--ignore-cgroups"]
    prefix = [runsc, *options, "do", "--force-overlay=false", f"--cwd={work.folder}"]
    if (trial := work.run(*prefix, "true", status=None)).returncode != 0:
        pytest.skip(f"runsc cannot start a sandbox here: {trial.stderr}")
    variables = [f"CORESAMPLE_CACHE={work.folder}", f"PYTHONPATH={ROOT / 'python'}", "PYTHONDONTWRITEBYTECODE=1"]
    return lambda *command: work.run(*prefix, "env", *variables, "sh", "-c", 'exec "$@" 2>&1', "sh", *command).stdout


@pytest.mark.parametrize("handlers", [0, 1], ids=["plain", "with a handler for SIGURG"])
def test_waits_are_not_cut_short_and_the_rest_is_said_first(work, sandbox, handlers):
    command = [build(work, "stress.c"), "waits_after_work", 100, handlers]
    said = sandbox(work.tool, "run", "--quiet", "-o", "waits.csprof", *command).splitlines()
    assert WARNING in said[0] and said[1:] == ["failures = 0"]
    assert any(WARNING in note for note in report(work, "waits.csprof")["notes"])
    stacks = work.stacks("waits.csprof")
    assert stacks.under("waits_after_work").seconds > 0 and stacks.with_state("[kernel]").under("main").seconds == 0


def test_a_block_warns_before_it_begins(sandbox, python):
    said = sandbox(python, "-uc", "import coresample\nwith coresample.profile(): print('begun')")
    assert said.index(f"RuntimeWarning: {WARNING}") < said.index("begun\n")


def test_doctor_reports_the_tick_and_the_risk(work, sandbox, python):
    said = sandbox(work.tool, "doctor", python)
    assert "100 Hz tick" in said and WARNING in said
