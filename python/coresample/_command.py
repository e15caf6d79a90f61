"""The `coresample` command, which does all the work that need not happen in this process."""

import os
from typing import Callable, Dict, Iterator, Optional

SESSION_VARIABLE = "CORESAMPLE_SESSION"
PACKAGE = os.path.dirname(os.path.abspath(__file__))

_own_seconds = 0.0
# Tells the recorder of `coresample run`, which would otherwise miss that time.
count_own_command: Callable[[float], None] = lambda seconds: None  # noqa: E731


class Error(RuntimeError):
    """Something could not be recorded, read or written. The message says what to do."""

    __module__ = "coresample"


def _candidates() -> Iterator[str]:
    import sysconfig

    # From `pip install --target`, from `PREFIX/site-packages`, and from `PREFIX/lib/python3.N/site-packages`.
    for levels in 1, 2, 4:
        yield os.path.normpath(os.path.join(PACKAGE, *[os.pardir] * levels, "bin"))
    yield sysconfig.get_paths()["scripts"]
    yield from filter(os.path.isabs, os.get_exec_path())


def find() -> str:
    """The command that was installed with this package, whether or not its environment is active."""
    for folder in _candidates():
        path = os.path.join(folder, "coresample")
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    raise Error("found no coresample command beside this package or on PATH; install the package again with pip")


def environment() -> Dict[str, str]:
    """An agent that is passed on to the command finds no session, so our own work stays out of the profile."""
    return {**os.environ, SESSION_VARIABLE: ""}


def failure(message: bytes) -> Error:
    text = message.decode("utf-8", "replace").strip()
    return Error(text.split("coresample: ", 1)[-1] or "the coresample command ended without a word; was it killed?")


def children_seconds() -> float:
    """The CPU time of the children that have ended, but for our own commands."""
    import resource

    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - _own_seconds


def call(*arguments: str, given: Optional[bytes] = None) -> bytes:
    """Runs the command and returns its output. It can read `given` from /dev/stdin."""
    import subprocess
    import tempfile

    global _own_seconds
    before = children_seconds()
    with tempfile.TemporaryFile() as file:
        file.write(given or b"")
        file.seek(0)
        pipe = subprocess.PIPE
        command = [find(), "block", "confirm", "--", *arguments]
        done = subprocess.run(command, stdin=file, stdout=pipe, stderr=pipe, env=environment())
    seconds = children_seconds() - before
    _own_seconds += seconds
    count_own_command(seconds)
    # The status reads as 0 if the program ignores SIGCHLD, or reaps every child by itself.
    if not done.stderr.endswith(b"\0"):
        raise failure(done.stderr)
    return done.stdout
