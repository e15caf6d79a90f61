"""Threads and processes have the names that the program gave them."""

import json

import pytest
from harness import interpreter
from harness.interpreters import VERSIONS

# It runs on 2.7 too.
THREADS = """
    # coding: utf-8
    import ctypes, os, threading

    def burn():
        end = sum(os.times()[:2]) + 0.08
        while sum(os.times()[:2]) < end:
            sum(range(20000))

    def renamed():
        threading.current_thread().name = "renamed"
        vars(threading.current_thread())
        burn()

    def native():
        ctypes.CDLL(None).prctl(15, b"by-prctl")
        burn()

    class Crowded(threading.Thread):
        def __init__(self):
            for number in range(200):
                setattr(self, "field%d" % number, number)
            threading.Thread.__init__(self, target=burn, name="crowded")

    plain = threading.Thread(target=burn, name="a name of more than 15 bytes: größe 線")
    for thread in plain, threading.Thread(target=renamed), Crowded(), threading.Thread(target=native):
        thread.start()
        thread.join()
"""


def rows(recording, by, *options):
    return json.loads(recording.report("--json", "--by", by, *options))["rows"]


@pytest.mark.parametrize(("version", "way"), [*((it, "auto") for it in [*VERSIONS, "3.11d"]), ("3.12", "ptrace")])
def test_threads_have_their_python_names(work, version, way):
    script = THREADS.replace("0.08", "0.4") if way == "ptrace" else THREADS
    recording = work.record(interpreter(version), work.write("main.py", script), engine=way)
    names = {row["name"] for row in rows(recording, "thread", "--focus", "burn")}
    assert names == {"a name of more than 15 bytes: größe 線", "renamed", "crowded", "by-prctl"}


def test_a_thread_that_only_sleeps_has_its_name(work, python):
    script = "import threading, time\nthreading.Thread(target=time.sleep, args=[0.5], name='sleeper').start()"
    recording = work.record(python, work.write("main.py", script), options=["--clock", "wall"])
    assert "sleeper" in [row["name"] for row in rows(recording, "thread")]


def test_a_process_has_the_title_that_it_sets(work, python):
    script = """
        import os, time, setproctitle
        if os.fork():
            os.wait()
        else:
            setproctitle.setproctitle("app: worker 1")
        start, end = time.monotonic(), time.process_time() + 0.1
        while time.process_time() < end or time.monotonic() < start + 1:
            sum(range(20000)), time.sleep(0.002)
    """
    recording = work.record(python, work.write("main.py", script))
    assert {row["process"]["title"] for row in rows(recording, "process")} == {None, "app: worker 1"}
    assert len(rows(recording, "process", "--process", "app: worker*")) == 1
    assert len(rows(recording, "process", "--process", "*main.py")) == 2
    assert "app: worker 1" in recording.report("--by", "process")
