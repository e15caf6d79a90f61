"""The program owns its arguments, its standard streams and its exit status."""

import json
import os
import signal
import subprocess

import pytest
from harness.comparison import report, unharmed

AWKWARD = ["--rate", "5", "-o", "x", "-m", "-c", "--help", "-q", "--", "", "a b", "--", "-"]
PRINT_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"


def test_streams_are_the_programs_and_the_summary_comes_last(work, python):
    code = "import sys; sum(range(10**7)); sys.stdout.write(sys.stdin.read().upper()); sys.stderr.write('own error\\n')"
    text = "line\n" * 100_000
    recording = work.record(python, "-c", code, input=text)
    assert recording.stdout == text.upper()
    assert recording.stderr.startswith("own error\n") and "Recorded in" in recording.stderr


def test_a_pipe_ends_when_the_program_closes_it(work, python):
    code = "import os; os.close(1); os.read(0, 1)"
    with work.start(work.tool, "run", "-q", python, "-c", code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tool:
        assert tool.stdout.read() == b""
    assert tool.returncode == 0


@pytest.mark.parametrize("redirections", ["", "<&- 2>&-", "7</dev/null"])
def test_descriptors_are_as_in_a_bare_run(work, python, redirections):
    code = "import os; print(os.listdir('/proc/self/fd'), os.open('/', 0), os.pipe())"
    unharmed(work, python, "-c", code, prefix=["sh", "-c", f'exec "$@" {redirections}', "sh"])


def test_only_two_variables_are_added(work):
    bare, profiled = work.run("env", "-0").stdout, work.record("env", "-0").stdout
    ours = ("LD_PRELOAD=", "CORESAMPLE_SESSION=")
    assert [entry for entry in profiled.split("\0") if not entry.startswith(ours)] == bare.split("\0")


@pytest.mark.parametrize(
    "ending, status",
    [
        ("pass", 0),
        ("raise SystemExit(3)", 3),
        ("os._exit(255)", 255),
        ("ctypes.string_at(8)", -signal.SIGSEGV),
        *(
            (f"os.kill(os.getpid(), {number})", -number)
            for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGBUS, 40)
        ),
    ],
)
def test_any_ending_keeps_its_status_and_leaves_a_profile(work, python, ending, status):
    code = f"import ctypes, os\ndef busy(): sum(range(10**7))\nbusy()\n{ending}"
    recording = work.record(python, "-c", code, status=status)
    run = report(work, recording.path)["runs"][0]
    assert (run["exit_code"], run["exit_signal"]) == ((status, None) if status >= 0 else (None, -status))
    assert recording.stacks().under("busy").seconds > 0


def test_a_program_that_ends_at_once(work, engine):
    work.record("false", engine=engine, status=1)


@pytest.mark.parametrize(
    "start", [["show.py"], ["-m", "show"], ["-mshow"], ["-c", PRINT_ARGUMENTS], ["--", "python", "show.py"]]
)
@pytest.mark.parametrize("skipped", [0, 4, 5, 8])
def test_arguments_pass_untouched(work, start, skipped):
    work.write("show.py", PRINT_ARGUMENTS)
    arguments = [*AWKWARD[skipped:], os.fsdecode(b"\xff")]
    assert json.loads(work.coresample("run", "-q", *start, *arguments).stdout) == arguments


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["missing.py"], "missing.py"),
        (["no-such-command"], "no-such-command"),
        (["./not-executable"], "not-executable"),
        (["-o", "missing/out.csprof", "main.py"], "missing/out.csprof"),
        (["-o", "missing/out.svg", "main.py"], "missing/out.svg"),
        (["-o", ".", "main.py"], "cannot write"),
        (["-o", "/proc/self/comm", "main.py"], "cannot write"),
        (["--rat", "5", "main.py"], "--rat"),
        (["-m"], "-m"),
        (["-o", "main.py", "echo", "ran"], "main.py"),
        *((["--rate", rate, "main.py"], "--rate") for rate in ("0", "-5", "1e9", "99999999999999999999", "fast")),
    ],
)
def test_a_mistake_gets_one_sentence_before_anything_runs(work, arguments, words):
    work.write("main.py", "print('ran')")
    work.write("not-executable", "echo ran")
    done = work.coresample("run", *arguments, status=None)
    assert done.returncode > 0 and done.stdout == ""
    assert done.stderr.count("\n") == 1 and words in done.stderr and "os error" not in done.stderr, done.stderr
    assert sorted(path.name for path in work.folder.iterdir()) == ["main.py", "not-executable"]


@pytest.mark.parametrize("program", ["missing.py", "./bad-interpreter"])
def test_a_run_that_fails_to_start_keeps_the_old_output(work, program):
    work.write("bad-interpreter", "#!/no/such/interpreter\n").chmod(0o755)
    old = work.record("true").path
    contents = old.read_bytes()
    assert work.coresample("run", "-o", old, program, status=None).returncode > 0
    assert old.read_bytes() == contents
