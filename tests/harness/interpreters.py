"""The Python interpreters on this machine."""

import functools
import glob
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

VERSIONS = ["2.7", "3.6", "3.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
PYPY_BUILDS = ["system", "conda", "7.3.19", "8"]
# Where scripts/fetch-test-tools puts them.
FETCHED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coresample-interpreters"
# A test that is skipped for this reason does not fail where skipping is forbidden.
MAY_BE_GONE = "no stable distribution has it"

DESCRIBE = """
import json, os, platform, sys, sysconfig
config = sysconfig.get_config_var
label = "%d.%d" % sys.version_info[:2] + "t" * bool(config("Py_GIL_DISABLED")) + "d" * bool(config("Py_DEBUG"))
prefix = getattr(sys, "base_prefix", sys.prefix)
origin = "conda" if os.path.isdir(prefix + "/conda-meta") else "system" if prefix == "/usr" else "source"
release = "%d.%d.%d" % getattr(sys, "pypy_version_info", sys.version_info)[:3]
print(json.dumps(dict(label=("pypy" if platform.python_implementation() == "PyPy" else "") + label, release=release,
                      origin=origin, prefix=prefix, headers=sysconfig.get_paths()["include"],
                      archive="%s/%s" % (config("LIBPL"), config("LIBRARY")), suffix=config("EXT_SUFFIX") or ".so",
                      tail_calls=bool(config("Py_TAIL_CALL_INTERP") or config("_Py_TAIL_CALL_INTERP")))))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str
    label: str  # `3.12`, `3.14t` (free-threaded), `3.11d` (debug) or `pypy3.9`
    release: str  # `3.12.1`, or PyPy's own `7.3.19`
    origin: str  # `conda`, `system` or `source`
    prefix: str
    headers: str
    archive: str
    suffix: str  # of its extension modules
    tail_calls: bool

    @property
    def include(self):
        """The folder of `Python.h`; or the test is skipped. Distributions package it apart."""
        if not os.path.exists(f"{self.headers}/Python.h"):
            pytest.skip(f"needs the headers of {self.path}")
        return self.headers

    @property
    def static_library(self):
        """Or the test is skipped."""
        return self.archive if os.path.exists(self.archive) else pytest.skip(f"needs the static library of {self.path}")

    def __fspath__(self):
        return self.path

    def __str__(self):
        return self.path


@functools.cache
def find_interpreters():
    """From `CORESAMPLE_TEST_PYTHONS` (patterns, separated by colons), those that were fetched, pyenv and the system."""
    pyenv = os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")
    patterns = os.environ.get("CORESAMPLE_TEST_PYTHONS", "").split(":")
    patterns += [f"{FETCHED}/*/bin/python", f"{pyenv}/versions/*/bin/python"]
    for folder in "/usr/bin", "/usr/local/bin":
        patterns += [
            f"{folder}/{name}" for name in ("python[23].[0-9]", "python3.1[0-9]", "python3.1[0-9][td]", "pypy3")
        ]
    patterns += [f"{FETCHED}/*/usr/bin/pypy3"]
    found = {}
    for path in (path for pattern in patterns for path in sorted(glob.glob(pattern))):
        if os.path.realpath(path) in found:
            continue
        done = subprocess.run([path, "-c", DESCRIBE], capture_output=True, text=True)
        if done.returncode == 0:
            found[os.path.realpath(path)] = Interpreter(path, **json.loads(done.stdout))
    return list(found.values())


def interpreter(label=None, origin=None):
    """The first that fits, and without a label a CPython; or the test is skipped."""
    for found in find_interpreters():
        fits = found.label == label if label else not found.label.startswith("pypy")
        if fits and origin in (None, found.origin):
            return found
    pytest.skip(" ".join(filter(None, ["needs Python", label, origin and f"({origin})"])))


def find_pypy(build=None):
    """By its origin or the start of its release, as in `PYPY_BUILDS`; or the test is skipped."""
    for found in find_interpreters():
        fits = build in (None, found.origin) or f"{found.release}.".startswith(f"{build}.")
        if fits and found.label.startswith("pypy"):
            return found
    pytest.skip("needs PyPy" + (f" ({build})" if build else "") + (f"; {MAY_BE_GONE}" if build == "8" else ""))
