"""The debug log tells what the recorder saw, and keeps out of the program's own output."""

PROGRAM = "import sys; sum(range(3_000_000)); print('out'); print('err', file=sys.stderr)"
DEBUG = {"CORESAMPLE_LOG": "debug"}


def test_a_run_logs_to_a_file_and_leaves_the_programs_output_alone(work, python):
    done = work.record(python, "-c", PROGRAM, options=["--quiet"], env=DEBUG)
    assert (done.stdout, done.stderr) == ("out\n", "err\n")
    [log] = work.folder.glob("coresample-*.log")
    for fact in "kernel", "engine", "libc.so.6", "CPython", "ended with":
        assert fact in log.read_text()


def test_the_summary_names_the_log(work, python):
    done = work.record(python, "-c", PROGRAM, env=DEBUG | {"CORESAMPLE_LOG_FILE": "mine.log"})
    assert f"The log is in {work.folder / 'mine.log'}." in done.stderr


def test_the_log_goes_to_standard_error_when_asked(work, python):
    done = work.record(python, "-c", PROGRAM, options=["--quiet"], env=DEBUG | {"CORESAMPLE_LOG_FILE": "-"})
    assert done.stdout == "out\n" and "libc.so.6" in done.stderr
    assert not list(work.folder.glob("*.log"))


def test_there_is_no_log_without_the_variable(work, python):
    done = work.record(python, "-c", PROGRAM, options=["--quiet"])
    assert done.stderr == "err\n" and not list(work.folder.glob("*.log"))
