"""Where glibc has two versions of a function that the agent hooks, a program gets the one that it was linked with."""

import re
from collections import defaultdict
from pathlib import Path

import pytest
from harness.comparison import build, unharmed
from harness.cpu import LOADER, NAME, by_cpu
from harness.interpreters import FETCHED

OLD_GLIBCS = ["2.17", "2.28", "2.34"]


def sysroot(version):
    path = FETCHED / f"glibc-{version}/{NAME}-conda-linux-gnu/sysroot"
    return path if path.exists() else pytest.skip(f"needs glibc {version}")


def symbols(work, library):
    """The address, the name and the version of each function; the address is 0 for one that it needs."""
    listing = work.run("readelf", "--dyn-syms", "--wide", library).stdout
    rows = re.findall(r"^ *\d+: (\w+) +\w+ I?FUNC .* (\w+)(?:@+(\S+))?(?: \(\d+\))?$", listing, re.MULTILINE)
    return [(int(address, 16), name, version) for address, name, version in rows]


def definitions(work, library):
    found = defaultdict(dict)
    for address, name, version in symbols(work, library):
        if address:
            found[name][version] = address
    return found


@pytest.fixture
def agent(work):
    return work.record("printenv", "LD_PRELOAD").stdout.strip().split(":")[-1]


@pytest.mark.parametrize("glibc", ["own", *OLD_GLIBCS])
def test_each_hook_has_every_version_that_differs(work, agent, glibc):
    own = Path(work.run("gcc", "-print-file-name=libc.so.6").stdout.strip()).parent
    folder = own if glibc == "own" else sysroot(glibc) / "lib64"
    hooks, checked = definitions(work, agent), set()
    for library in "libc.so.6", "libpthread.so.0", "libdl.so.2":
        for name, versions in definitions(work, folder / library).items():
            if name in hooks and len(set(versions.values())) > 1:
                assert set(hooks[name]) == set(versions), name
                checked.add(name)
    # On aarch64 only `pthread_kill` has two, from glibc 2.34 on.
    is_old = glibc in ("2.17", "2.28")
    assert checked >= by_cpu(x86_64={"posix_spawn"}, aarch64=set() if is_old else {"pthread_kill"})


@pytest.mark.parametrize("glibc", ["own", *OLD_GLIBCS])
@pytest.mark.parametrize("asked", ["OLD", "NEW"])
def test_calls_behave_as_in_a_bare_run(work, agent, glibc, asked):
    flags = []
    if glibc != "own":
        root = sysroot(glibc)
        needed = [version[len("GLIBC_") :] for address, _, version in symbols(work, agent) if version and not address]
        if max(int(version.split(".")[1]) for version in needed) > int(glibc.split(".")[1]):
            pytest.skip("needs the wheel's agent, which is built for an old glibc")
        flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", f"-L{root}/usr/lib64"]
        flags += [f"-Wl,--disable-new-dtags,-rpath,{root}/lib64,--dynamic-linker,{root}/lib64/{LOADER}"]
    work.write("data", "echo run by the shell\n").chmod(0o755)
    recording = unharmed(work, build(work, "versions.c", f"-D{asked}", *flags), "calls", engine="timer")
    assert recording.stdout.count("run by the shell") == (by_cpu(x86_64=2, aarch64=0) if asked == "OLD" else 0)
    assert recording.stacks().under("calls").seconds > 0
