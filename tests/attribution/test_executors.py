"""Python's pools and executors: a task stands under the line that waits for it, and an idle worker under none."""

import json
import re
import subprocess

import pytest
from harness import ROOT, interpreter

PACKAGE = {"PYTHONPATH": str(ROOT / "python")}
TASKS = """
        import multiprocessing, threading, time
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
        from multiprocessing.pool import ThreadPool

        def task(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                sum(range(20000))  # @body

        def chore(is_over):
            while not is_over.is_set():
                sum(range(20000))
"""
POOLS = {
    **{method: f"multiprocessing.get_context({method!r}).Pool(2)" for method in ("fork", "spawn", "forkserver")},
    "threads": "ThreadPool(2)",
    "thread executor": "ThreadPoolExecutor(2)",
    "process executor": "ProcessPoolExecutor(2)",
}


def record(work, python, program, **options):
    return work.record(python, work.write("main.py", TASKS + program), **options)


@pytest.mark.parametrize(
    ("version", "kind"), [*(("3.12", kind) for kind in POOLS), ("3.8", "fork"), ("3.14", "thread executor")]
)
def test_a_task_stands_under_the_line_that_waits_for_it(work, version, kind):
    program = f"""
        if __name__ == "__main__":
            with {POOLS[kind]} as pool:  # @made
                list(pool.map(task, [0.1] * 2))  # @first
                list(pool.map(task, [0.1] * 2))  # @second
    """
    tasks = record(work, interpreter(version), program).stacks().under("task")
    for line in "first", "second":
        assert 0.3 < tasks.share(f"<module>@{line}", ">*", ">task") < 0.7, tasks
    assert tasks.share("<module>@made") < 0.05, tasks


def test_a_task_that_nobody_waits_for_starts_at_its_own_function(work, python):
    program = """
        pool = multiprocessing.get_context("fork").Pool(1)
        result = pool.apply_async(task, [0.15])
        while not result.ready():
            time.sleep(0.01)
        process = multiprocessing.get_context("fork").Process(target=task, args=[0.15])
        process.start(), process.join()
    """
    tasks = record(work, python, program).stacks().under("task")
    assert tasks.seconds > 0.15 and tasks.where(lambda stack: stack[0].name == "task").share_of(tasks) > 0.95, tasks


@pytest.mark.parametrize("awaited", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_work_in_the_background_is_not_charged_to_a_wait_for_something_else(work, python, awaited):
    program = f"""
        is_over = threading.Event()
        with {awaited}(1) as pool, ThreadPoolExecutor(1) as background:
            pool.submit(int).result()
            background.submit(chore, is_over)
            threading.Thread(target=chore, args=[is_over]).start()
            list(pool.map(task, [0.2]))  # @waits
            is_over.set()
    """
    stacks = record(work, python, program).stacks()
    assert stacks.under("chore").share("<module>@waits") < 0.15, stacks
    if awaited == "ProcessPoolExecutor":
        assert stacks.under("task").share("<module>@waits") > 0.8, stacks


def test_work_in_the_background_is_not_charged_to_a_wait_for_a_task_that_sleeps(work, python):
    program = """
        is_over = threading.Event()
        with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as background:
            background.submit(chore, is_over)
            pool.submit(time.sleep, 0.6).result()  # @waits
            is_over.set()
    """
    chores = record(work, python, program).stacks().under("chore")
    assert chores.share("<module>@waits") < 0.3, chores


def test_a_worker_that_waits_for_workers_passes_the_line_on(work, python):
    program = """
        def outer():
            with ThreadPoolExecutor(1) as threads:
                threads.submit(task, 0.3).result()  # @inner
        multiprocessing.get_context("fork").Pool(1).apply(outer)  # @outer
    """
    tasks = record(work, python, program).stacks().under("task")
    assert tasks.share("<module>@outer", ">*", ">outer@inner", ">*", ">task") > 0.8, tasks


def test_idle_workers_never_make_a_line_hot(work, python):
    program = """
        pool = multiprocessing.get_context("fork").Pool(4)  # @made
        pool.map(abs, range(8)), pool.apply(task, [0.01])
        time.sleep(1)
    """
    recording = record(work, python, program, options=["--clock", "wall"])
    stacks = recording.stacks()
    assert stacks.with_state("[idle]").seconds > 3 and stacks.with_state("[idle]").under("<module>").seconds == 0
    assert "time.sleep(1)" in re.search(r".*main\.py:\d.*", recording.stderr)[0], recording.stderr
    assert "waited for work" in " ".join(recording.stderr.split())


SHIPPERS = {
    "joblib": """
        from joblib import Parallel, delayed
        Parallel(2)(delayed(task)(0.2) for _ in range(2))  # @waits
    """,
    "dask": """
        from distributed import Client
        if __name__ == "__main__":
            with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
                client.submit(task, 0.4).result()  # @waits
    """,
}


@pytest.mark.parametrize("library", SHIPPERS)
def test_a_function_that_is_pickled_over_keeps_its_file(work, python, library):
    recording = record(work, python, SHIPPERS[library], options=["--rate", "250"])
    tasks = recording.stacks().under("task")
    assert tasks.share("<module>@waits", "task@body") > 0.7, tasks
    assert "sum(range(20000))" in recording.report("--by", "line", "--focus", "task", "--python-only")


WARM = """
        import coresample
        if __name__ == "__main__":
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                pool.apply(int)
                for name in "first", "second":
                    with coresample.profile(engine=%r) as p:
                        pool.apply(task, [0.3])  # @waits
                    p.save(name + ".csprof")
                    print(" ".join(str(p).split()))
                print(pool.apply(abs, [-7]))
"""


def test_a_block_samples_workers_that_were_there_before_it(work, python, perf_events):
    done = work.run(python, work.write("main.py", TASKS + WARM % "auto"), env=PACKAGE)
    assert done.stdout.endswith("\n7\n") and "not in this profile" not in done.stdout and done.stderr == ""
    for name in "first", "second":
        tasks = work.stacks(f"{name}.csprof").under("task")
        assert tasks.seconds == pytest.approx(0.3, rel=0.5) and tasks.share("<module>@waits") > 0.7, tasks


def test_a_block_tells_of_earlier_workers_that_it_cannot_sample(work, python):
    done = work.run(python, work.write("main.py", TASKS + WARM % "timer"), env=PACKAGE)
    assert done.stdout.count("Workers that were there before this block used about 0.3 s") == 2, done.stdout


def test_folding_frames_keeps_the_reason_for_a_wait(work, python):
    program = "import select, time\ntime.sleep(0.2)\nselect.select([__import__('os').pipe()[0]], [], [], 0.2)"
    recording = work.record(python, work.write("main.py", program), options=["--clock", "wall"])
    folds = [[], ["--fold-libraries"], ["--python-only"], ["--python-only", "--fold-libraries", "--hide", "libc*"]]
    whole, *folded = (json.loads(recording.report("--json", "--by", "line", *fold))["waits_ns"] for fold in folds)
    assert min(whole["[sleep]"], whole["[i/o]"]) > 0.1e9 and folded == [whole] * 3


def test_stacks_shows_a_workers_real_frames(work, python):
    program = """
        import sys
        ThreadPoolExecutor(1).submit(lambda: (print(flush=True), sys.stdin.read())).result()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with work.start(python, work.write("main.py", TASKS + program), **pipes) as process:
        process.stdout.readline()
        shown = work.coresample("stacks", process.pid, "--python-only").stdout
    assert "ThreadPoolExecutor-0_0" in shown and "_worker" in shown and shown.count("<module>") == 1, shown
