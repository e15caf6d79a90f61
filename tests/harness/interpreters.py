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

DESCRIBE = """
import json, os, platform, sys, sysconfig
config = sysconfig.get_config_var
label = "%d.%d" % sys.version_info[:2] + "t" * bool(config("Py_GIL_DISABLED")) + "d" * bool(config("Py_DEBUG"))
prefix = getattr(sys, "base_prefix", sys.prefix)
origin = "conda" if os.path.isdir(prefix + "/conda-meta") else "system" if prefix == "/usr" else "source"
print(json.dumps(dict(label=("pypy" if platform.python_implementation() == "PyPy" else "") + label,
                      origin=origin, prefix=prefix, include=sysconfig.get_paths()["include"])))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str
    label: str  # `3.12`, `3.14t` (free-threaded), `3.11d` (debug) or `pypy3.9`
    origin: str  # `conda`, `system` or `source`
    prefix: str
    include: str

    def __fspath__(self):
        return self.path

    def __str__(self):
        return self.path


@functools.cache
def find_interpreters():
    """From `CORESAMPLE_TEST_PYTHONS` (patterns, separated by colons), pyenv and the system."""
    pyenv = os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")
    patterns = [*os.environ.get("CORESAMPLE_TEST_PYTHONS", "").split(":"), f"{pyenv}/versions/*/bin/python"]
    for folder in "/usr/bin", "/usr/local/bin":
        patterns += [
            f"{folder}/{name}" for name in ("python[23].[0-9]", "python3.1[0-9]", "python3.1[0-9][td]", "pypy3")
        ]
    found = {}
    for path in (path for pattern in patterns for path in sorted(glob.glob(pattern))):
        done = subprocess.run([path, "-c", DESCRIBE], capture_output=True, text=True)
        if done.returncode == 0:
            found.setdefault(os.path.realpath(path), Interpreter(path, **json.loads(done.stdout)))
    return list(found.values())


def interpreter(label=None, origin=None):
    """The first that fits; or the test is skipped."""
    for found in find_interpreters():
        if label in (None, found.label) and origin in (None, found.origin):
            return found
    pytest.skip(f"needs Python {label or ''} {f'({origin})' if origin else ''}".strip())
