"""Whose code is the user's: never a command's launcher, and an installed program unless it only runs other code."""

import json
import sys

import pytest

PACKAGES = "env/lib/python3/site-packages"
# As pip writes it.
LAUNCHER = """
#!{python}
import re
import sys
from {module} import main
if __name__ == '__main__':
    sys.argv[0] = re.sub(r'(-script\\.pyw|\\.exe)?$', '', sys.argv[0])
    sys.exit(main())
"""
FILES = {
    "maths/__init__.py": """
        import time
        def burn():
            end = time.process_time() + 0.4
            while time.process_time() < end: sum(range(9999))  # @library
    """,
    "tally/__init__.py": "",
    "tally/__main__.py": "from .cli import main\nmain()",
    "tally/cli.py": "import maths\ndef main():\n    maths.burn()  # @program",
    "serve.py": """
        import importlib, os, sys
        def main():
            sys.path.append(os.getcwd())
            module, name = sys.argv[1].split(":")
            getattr(importlib.import_module(module), name)()
    """,
}


@pytest.fixture
def record(work):
    for name, text in FILES.items():
        work.write(f"{PACKAGES}/{name}", text)
    for command, module in ("count-it", "tally.cli"), ("serve", "serve"):
        work.write(f"env/bin/{command}", LAUNCHER.format(python=sys.executable, module=module)).chmod(0o755)
    return lambda *command, **more: work.record(*command, env={"PYTHONPATH": str(work.folder / PACKAGES)}, **more)


def own_lines(recording, *options):
    """The places of those under which the work is done, hottest first."""
    options = "--json", "--by", "line", "--fold-libraries", "--focus", "burn", "--sort", "self", *options
    return [(row["file"].rsplit("/")[-1], row["line"]) for row in json.loads(recording.report(*options))["rows"]]


@pytest.mark.parametrize("command", [["env/bin/count-it"], [sys.executable, "-m", "tally"]], ids=["command", "module"])
def test_an_installed_program_is_the_users(work, record, command):
    recording = record(*command)
    lines = own_lines(recording)
    assert lines[0] == work.markers["program"] and "count-it" not in dict(lines)
    assert "cli.py:3" in recording.stderr and "sys.exit" not in recording.stderr


@pytest.mark.parametrize("application", ["local:main", "tally.cli:main"])
def test_a_program_that_runs_the_users_code_is_not(work, record, application):
    work.write("local.py", "import maths\ndef main():\n    maths.burn()")
    assert own_lines(record("env/bin/serve", application)) == [("local.py" if "local" in application else "cli.py", 3)]


def test_own_names_a_package_or_a_path(work, record):
    recording = record("env/bin/count-it")
    for pattern in "maths", "ma*", "./env/lib/*/maths":
        assert own_lines(recording, "--own", pattern)[0] == work.markers["library"]
    for pattern in "math", "cli":
        assert f"Nothing matches --own {pattern}." in recording.report("--own", pattern)
    recording = record("env/bin/count-it", options=["--own", "maths"])
    assert own_lines(recording)[0] == work.markers["library"] and "__init__.py:4" in recording.stderr
