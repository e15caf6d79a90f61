"""Odd children, odd folders and other preloads."""

import os
import shutil
import subprocess

import pytest
from harness import require
from harness.comparison import report, unharmed
from harness.cpu import RT_SIGPROCMASK, by_cpu

HELLO = '#include <stdio.h>\nint main(void) { puts("hello"); return 3; }'
EVERY_WAY = """
    import os, subprocess, sys

    for child in sys.argv[1:]:
        print(subprocess.run([child]).returncode, subprocess.run([child], env={}).returncode, flush=True)
        print(os.system(child), os.waitpid(os.posix_spawn(child, [child], os.environ), 0)[1], flush=True)
"""
BUSY = "def busy(): print(sum(range(10**7)))\nbusy()"


@pytest.mark.parametrize(
    "compiler",
    ["gcc -static", "musl-gcc", "gcc -fsanitize=address", "gcc -fsanitize=address -static-libasan"]
    + by_cpu(x86_64=["gcc -m32"], aarch64=[]),
)
def test_children_that_cannot_load_the_agent(work, python, compiler):
    name, *flags = compiler.split()
    if work.run(require(name), *flags, work.write("child.c", HELLO), "-o", "child", status=None).returncode != 0:
        pytest.skip(f"needs {compiler}")
    work.write("script", f"#!{work.folder}/child\n").chmod(0o755)
    recording = unharmed(work, python, work.write("main.py", EVERY_WAY), "./child", "./script")
    assert recording.stdout.count("hello") == 8 and recording.stderr == ""


def test_the_programs_own_preload_is_kept(work, python):
    library = work.compile("mine.c", "int getuid(void) { return 4242; }")
    code = "import os, subprocess; print(os.getuid(), flush=True); subprocess.run(['id', '-ru'])\n" + BUSY
    recording = unharmed(work, python, "-c", code, env={"LD_PRELOAD": str(library)})
    assert recording.stdout.count("4242") == 2 and recording.stacks().under("busy").seconds > 0


def test_spaces_and_colons_in_every_path(work, python):
    odd = work.folder / "my tools: $LIB"
    odd.mkdir()
    tool = shutil.copy(work.tool, odd)
    folders = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "CORESAMPLE_CACHE"], str(odd))
    done = work.run(tool, "run", "-q", "-o", odd / "out.csprof", python, work.write(odd / "main.py", BUSY), env=folders)
    assert done.stderr == "" and work.stacks(odd / "out.csprof").under("busy").seconds > 0


@pytest.mark.parametrize("option", ["noexec", "ro"])
def test_a_restricted_home_and_temporary_folder(work, python, option):
    private = [require("unshare"), "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if work.run(*private, "true", status=None).returncode != 0:
        pytest.skip("needs mount namespaces")
    (restricted := work.folder / "restricted").mkdir()
    prefix = [*private, "sh", "-c", f'mount -t tmpfs -o {option} none restricted && exec "$@"', "sh"]
    folders = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"], str(restricted))
    assert unharmed(work, python, "-c", BUSY, prefix=prefix, env=folders).stacks().under("busy").seconds > 0


def test_children_print_nothing_once_the_agent_is_out_of_reach(work, python):
    """As after a change of user or root."""
    script = """
        import os, shutil, subprocess
        shutil.rmtree("cache", ignore_errors=True)
        subprocess.run(["echo", "exec"])
        os.system("/bin/echo system")
    """
    unharmed(work, python, work.write("main.py", script), env={"CORESAMPLE_CACHE": str(work.folder / "cache")})


def test_a_daemon_outlives_the_recording(work, python, engine):
    script = """
        import os, subprocess, sys
        if os.fork() == 0:
            os.setsid()
            sys.stdin.readline()
            print(sum(range(10**7)), flush=True)
            subprocess.run(["echo", "exec"])
            os.system("echo system")
    """
    command = [work.tool, "run", "-q", "--engine", engine, python, work.write("main.py", script)]
    tool = work.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert tool.wait() == 0
    assert tool.communicate("go\n") == ("49999995000000\nexec\nsystem\n", "")


def test_coresample_under_coresample(work, python):
    outer = work.record(work.tool, "run", "-qo", "inner.csprof", python, "-c", BUSY)
    assert outer.stdout == "49999995000000\n" and work.stacks("inner.csprof").under("busy").seconds > 0


def test_time_hidden_by_a_raw_system_call_shows_as_lost(work, python, engine):
    script = f"""
        import ctypes, time
        ctypes.CDLL(None).syscall({RT_SIGPROCMASK}, 0, ctypes.byref(ctypes.c_long(-1)), None, 8)
        end = time.process_time() + 0.6
        while time.process_time() < end:
            pass
    """
    recording = work.record(python, work.write("main.py", script), engine=engine)
    assert report(work, recording.path)["quality"]["lost"] > 0.5
