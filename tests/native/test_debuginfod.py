"""Debug files from Debian's debuginfod, on the loopback interface."""

import os
import socket
import subprocess
import time
import urllib.request

import pytest
from harness import ROOT, require

PROGRAM = """
#include <stdio.h>
#include <time.h>
static __attribute__((noinline)) void crunch(void) {
    for (volatile int i = 0; i < 1000000; i++);  // @crunch
}
int main(void) {
    while (clock() < CLOCKS_PER_SEC / 3) crunch();
    fputs("the program has ended\\n", stderr);
}
"""


@pytest.fixture
def program(work):
    """Stripped, with its debug information in `served`."""
    built = work.compile("main.c", PROGRAM, "-Wl,--build-id", output="main")
    (work.folder / "served").mkdir()
    work.run("objcopy", "--only-keep-debug", built, "served/main.debug")
    work.run("strip", built)
    return built


@pytest.fixture
def listener():
    """It takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


def environment(work, port, **more):
    urls, cache = f"http://127.0.0.1:{port}", str(work.folder / "cache")
    return {"DEBUGINFOD_URLS": urls, "DEBUGINFOD_CACHE_PATH": cache, "no_proxy": "127.0.0.1"} | more


def await_scan(server, port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(1200):
        assert server.poll() is None, "debuginfod has ended"
        try:
            with opener.open(f"http://127.0.0.1:{port}/metrics") as answer:
                metrics = answer.read().decode()
            if 'found_debuginfo_total{source="files"} 1' in metrics and 'thread_busy{role="scan"} 0' in metrics:
                return
        except OSError:
            pass
        time.sleep(0.05)
    pytest.fail("debuginfod has not found the file")


def test_a_fetched_file_gives_names_and_lines_and_stays_in_the_cache(work, program, listener):
    port = listener.getsockname()[1]
    listener.close()
    command = require("debuginfod"), "-F", "-c1", "-p", port, "-d", work.folder / "index", "served"
    server = work.start(*command, env={"DEBUGINFOD_URLS": ""}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        await_scan(server, port)
        fetched = work.record(program, env=environment(work, port))
    finally:
        server.kill()
        server.wait()
    cached = work.record(program, env=environment(work, port))
    for recording in fetched, cached:
        assert recording.stacks().share("main", "crunch@crunch") > 0.7
    assert "Fetched debug information for main" in fetched.stderr and "Fetched" not in cached.stderr
    assert "crunch" not in work.record(program, env=environment(work, port, DEBUGINFOD_URLS="")).stacks().names

    (kept,) = (path for path in work.folder.glob("cache/*/debuginfo") if path.stat().st_size)
    os.replace(work.compile("other.c", "void crunch(void) {} int main(void) {}", output="other"), kept)
    assert "crunch" not in work.record(program, env=environment(work, port)).stacks().names


def test_a_server_that_never_answers_holds_up_neither_program_nor_samples(work, program, listener):
    require("debuginfod")
    recording = work.record(program, env=environment(work, listener.getsockname()[1], DEBUGINFOD_MAXTIME="2"))
    said = " ".join(recording.stderr.split())
    assert said.startswith("the program has ended") and "was not fetched from DEBUGINFOD_URLS" in said
    assert recording.stacks().whole().seconds > 0.25


def test_a_block_is_not_held_up(work, python, listener):
    require("debuginfod")
    library = work.compile("spin.c", "void spin(void) { for (volatile int i = 0; i < 200000000; i++); }", "-s")
    code = f"import coresample, ctypes\nwith coresample.profile() as block: ctypes.CDLL({str(library)!r}).spin()"
    env = environment(work, listener.getsockname()[1], DEBUGINFOD_MAXTIME="200", DEBUGINFOD_TIMEOUT="200")
    env["PYTHONPATH"] = str(ROOT / "python")
    command = work.tool, "run", "-o", "out.csprof", python, "-c", f"{code}\nblock.summary()\nprint('done', flush=True)"
    with work.start(*command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert run.stdout.readline() == "done\n"
        # Other libraries may be sampled after the block, and for those the recorder would wait.
        listener.close()
        assert "the recorder could not wait" in " ".join(run.communicate()[1].split())
