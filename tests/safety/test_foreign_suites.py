"""A slice of CPython's own tests gives the same results under the profiler. docs/safety.md says how to run them all."""

from pathlib import Path

import pytest
from harness import ROOT, find_interpreters

# The quick parts of each, as patterns for `python -m test -m`.
SLICE = {
    "test_signal": [
        "test_sigwait",
        "test_sigpending*",
        "test_pthread_*",
        "test_sigtimedwait",
        "PosixTests",
        "RaiseSignalTest",
    ],
    "test_posix": ["TestPosixSpawn", "test_fexecve"],
    "test_os": ["ExecTests", "ForkTests", "FDInheritanceTests", "EnvironTests"],
    "test_subprocess": [
        "test_preexec*",
        "test_close_fds",
        "test_pass_fds*",
        "test_restore_signals",
        "test_env",
        "test_empty_env",
        "test_run_abort",
        "test_send_signal",
        "test_user",
    ],
    "test_threading": ["test_*fork*"],
    "test_faulthandler": ["test_sig*", "test_stack_overflow", "test_enable*", "test_register*"],
    "test_asyncio.test_unix_events": [],
    "test_multiprocessing_fork.test_processes": ["WithProcessesTestSubclassingProcess", "WithProcessesTestConnection"],
    "test_ctypes": [],
    "test_gc": ["GCCallbackTests", "GCTogglingTests"],
}


@pytest.fixture(scope="module")
def with_tests():
    for found in find_interpreters():
        if found.label == "3.13" and Path(found.prefix, f"lib/python{found.label}/test/test_os.py").exists():
            return found
    pytest.skip("needs Python 3.13 with its test package")


@pytest.mark.parametrize("name", SLICE)
def test_cpython(work, with_tests, name):
    options = [f"--option=--match={pattern}" for pattern in SLICE[name]]
    work.run(
        with_tests, ROOT / "scripts/foreign_suites.py", "cpython", name, *options, env={"CORESAMPLE": str(work.tool)}
    )
