"""The release wheel, installed outside the checkout and without privileges; and the builds from source."""

import os
import re
import shutil
import sys
import zipfile

import pytest
from harness import ROOT, interpreter, require
from harness.cpu import LOADER, NAME

OLDEST_GLIBC = (2, 17)
GLIBC_LIBRARIES = {"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", LOADER}
# Tokenizes a large module of the standard library, on every version.
PROGRAM = """
    import inspect, os, sys, tokenize
    while sum(os.times()[:2]) < 1.0:
        with open(inspect.getsourcefile(inspect)) as file:
            list(tokenize.generate_tokens(file.readline))  # @work
    print(sys.executable)
"""


@pytest.fixture
def wheel(work):
    built = list((ROOT / "target/wheels").glob(f"*_{NAME}.whl"))
    return shutil.copy(built[0], work.folder) if built else pytest.skip("needs the wheel that scripts/wheel builds")


def as_user(work, *command, reads=(), **options):
    """With none of the checkout on any path."""
    bare = ["env", "-i", f"HOME={work.folder}", "PATH=/usr/bin:/bin"]
    return work.run(*work.confined(*reads), *bare, *command, **options)


def profiles_the_program(work, *run, reads=()):
    work.write("main.py", PROGRAM)
    done = as_user(work, *run, "main.py", reads=reads)
    (recording,) = work.folder.glob("*.csprof")
    assert work.stacks(recording).share("<module>@work") > 0.5
    assert "main.py" in done.stderr
    return done.stdout.strip()


def test_pip_installs_the_command_the_package_and_their_manuals(work, wheel):
    as_user(work, sys.executable, "-m", "venv", "--without-pip", "env")
    as_user(work, sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-index", wheel)
    python = work.folder / "env/bin/python"
    assert profiles_the_program(work, python, "-m", "coresample", "run") == str(python)
    block = "import coresample\nwith coresample.profile() as p:\n    sum(n * n for n in range(2_000_000))\nprint(p)"
    assert "<genexpr>" in as_user(work, python, "-c", block).stdout

    version = os.path.basename(wheel).split("-")[1]
    assert as_user(work, "env/bin/coresample", "--version").stdout == f"coresample {version}\n"
    assert list(work.folder.glob("env/lib/*/site-packages/coresample/py.typed"))
    plugins = "from importlib.metadata import entry_points as all; print(*(it.value for it in all(group='pytest11')))"
    assert as_user(work, python, "-c", plugins).stdout == "coresample._pytest\n"
    assert "\\-\\-rate" in (work.folder / "env/share/man/man1/coresample-run.1").read_text()
    complete = """
        source env/share/bash-completion/completions/coresample
        COMP_WORDS=(coresample run --eng) COMP_CWORD=2; _coresample coresample --eng run; echo "${COMPREPLY[@]}"
    """
    assert as_user(work, "bash", "-c", complete).stdout == "--engine\n"


def test_the_same_wheel_serves_pypy(work, wheel):
    pypy, uv = interpreter("pypy3.9", "conda"), require("uv")
    reads = [pypy.prefix, uv]
    as_user(work, uv, "venv", "--offline", "--python", pypy, "env", reads=reads)
    as_user(work, uv, "pip", "install", "--offline", "--python", "env/bin/python", wheel, reads=reads)
    python = work.folder / "env/bin/python"
    assert profiles_the_program(work, python, "-m", "coresample", "run", reads=reads) == str(python)


def test_as_a_tool_it_profiles_another_interpreter(work, wheel):
    old, uv = interpreter("2.7"), require("uv")
    as_user(work, uv, "tool", "install", "--offline", "--python", sys.executable, wheel, reads=[uv])
    assert profiles_the_program(work, ".local/bin/coresample", "run", old, reads=[old.prefix]) == old.path


def test_the_wheel_needs_no_more_than_its_tag_says(work, wheel):
    assert re.search(rf"-py3-none-.*manylinux_(\d+)_(\d+)_{NAME}", wheel).groups() == tuple(map(str, OLDEST_GLIBC))
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/scripts/coresample"))
        binary = archive.extract(name, work.folder)
    os.chmod(binary, 0o700)
    work.run(binary, "run", "-q", "true", env={"CORESAMPLE_CACHE": str(work.folder / "cache")})
    (agent,) = work.folder.glob("cache/*.so")

    for file in binary, agent:
        listing = work.run(require("readelf"), "--wide", "--dynamic", "--dyn-syms", file).stdout
        assert set(re.findall(r"\(NEEDED\).*\[(.*)\]", listing)) <= GLIBC_LIBRARIES
        # A library links even if the old glibc lacks a function. That one then has no version.
        needed = re.findall(r"GLOBAL +DEFAULT +UND (\S+)", listing)
        assert len(needed) > 10 and [name for name in needed if "@GLIBC_2." not in name] == []
        versions = re.findall(r"UND \S+@GLIBC_([\d.]+)", listing)
        assert max(tuple(map(int, version.split("."))) for version in versions) <= OLDEST_GLIBC


def test_every_command_shows_examples(work):
    overview = work.coresample("--help").stdout
    commands = set(re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE)) - {"help"}
    assert {"run", "report", "export"} <= commands and "Examples:" in overview
    for command in commands:
        assert re.search(rf"Examples?:\n.*coresample {command}", work.coresample(command, "--help").stdout), command


def test_the_build_stops_clearly_on_another_system(work):
    work.run(require("rustc"), "--edition", "2024", ROOT / "crates/capture/build.rs")
    parts = {"OS": "macos", "ARCH": "aarch64", "ENV": "", "POINTER_WIDTH": "64"}
    cargo = {f"CARGO_CFG_TARGET_{name}": value for name, value in parts.items()}
    said = work.run("./build", env=cargo | {"OUT_DIR": ".", "TARGET": "aarch64-apple-darwin"}).stdout
    assert said.startswith("cargo::error=coresample runs only on Linux") and "aarch64-apple-darwin" in said


# Each compiles the last commit from nothing.
if os.environ.get("CORESAMPLE_TEST_ALL"):

    def test_pip_installs_from_git(work):
        work.run(sys.executable, "-m", "venv", "env")
        work.run("env/bin/pip", "install", f"git+file://{ROOT}", timeout=None)
        profiles_the_program(work, "env/bin/python", "-m", "coresample", "run")

    def test_cargo_installs_from_git(work):
        work.run("cargo", "install", "--locked", "--root", ".", "--git", f"file://{ROOT}", timeout=None)
        profiles_the_program(work, "bin/coresample", "run", sys.executable)
