"""Parallel jobs: MPI under the profiler and the profiler under MPI, and Python's pools of processes."""

import json
import os
import re
import socket
import sys

import pytest
from harness import require

# Rank 1 computes three times as long as the others, which wait for it.
SIMULATION = """
import time
from mpi4py import MPI

def solve(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))

world = MPI.COMM_WORLD
solve(0.6 if world.rank == 1 else 0.2)  # @solve
world.Barrier()  # @barrier
"""


def mpirun(ranks):
    # Shared memory alone needs no network. With more ranks than CPUs, Open MPI would give way instead of polling.
    options = "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 0"
    return [require("mpirun"), *options.split(), "-n", ranks]


def as_task(rank):
    """What srun tells a task."""
    return {"SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": "4"}


def report(work, *options):
    return json.loads(work.coresample("report", "--json", *options).stdout)


def check_simulation(work, *files):
    rows = {row["rank"]: row for row in report(work, *files, "--by", "rank")["rows"] if row["rank"] is not None}
    assert sorted(rows) == [0, 1, 2]
    assert min(rows[0]["mpi_wait_ns"], rows[2]["mpi_wait_ns"]) > 4 * rows[1]["mpi_wait_ns"] + 20e6

    # Nearly all of its time is in `sum`, so by self time it may not be among the rows.
    balance = report(work, *files, "--imbalance", "--sort", "total")
    solve = next(row["total"] for row in balance["rows"] if row["function"]["name"] == "solve")
    assert (balance["ranks"], solve["max_rank"]) == (3, 1)
    assert [solve[name] / 1e9 for name in ("min_ns", "mean_ns", "max_ns")] == pytest.approx([0.2, 1 / 3, 0.6], rel=0.3)
    assert balance["mpi_wait"]["max_rank"] != 1

    assert report(work, *files, "--rank", "0,2-9")["total_ns"] == rows[0]["self"]["ns"] + rows[2]["self"]["ns"]
    assert "no sampled process has that rank" in work.coresample("report", *files, "--rank", "3", status=2).stderr
    summary = work.coresample("report", *files, "--summary").stdout
    assert ", 3 ranks" in summary and re.search(r"Minimum +Mean +Maximum", summary) and "waiting in MPI" in summary
    assert re.search(r" 1 +solve +sim.py:4", summary), summary


def test_mpirun_under_the_profiler_gives_one_recording(work, python):
    recording = work.record(*mpirun(3), python, work.write("sim.py", SIMULATION))
    check_simulation(work, recording.path)
    barrier = recording.stacks("--rank", "0").where(lambda stack: any("MPI_Barrier" in f.name for f in stack))
    assert barrier.share("<module>@barrier") > 0.95, barrier


def test_each_rank_under_mpirun_has_its_own_file_and_one_prints(work):
    work.write("sim.py", SIMULATION)
    work.coresample("run", "-o", "sim.csprof", "-c", "pass", env=as_task(3))
    done = work.run(*mpirun(3), work.tool, "run", "-o", "sim.csprof", "sim.py")
    assert sorted(path.name for path in work.folder.glob("*.csprof")) == [f"sim.rank{n}.csprof" for n in range(4)]
    assert done.stderr.count("of CPU time") == 1 and "rank 0" in done.stderr

    # The file of rank 3 is left from another job.
    check_simulation(work)
    assert any("1 rank ended before" in note for note in report(work, "sim.csprof")["notes"])
    (work.folder / "sim.rank3.csprof").unlink()
    check_simulation(work, "sim.csprof")
    assert report(work, ".")["total_ns"] == report(work, "sim.rank%r.csprof")["total_ns"] == report(work)["total_ns"]
    assert json.loads(work.coresample("diff", "--json", ".", "sim.csprof").stdout)["total"]["significant"] is False


def test_names_tell_hosts_ranks_and_processes_apart(work):
    def run(rank, *options):
        process = work.start(work.tool, "run", "-q", *options, "true", env=as_task(rank))
        assert process.wait() == 0
        return process.pid

    host = socket.gethostname()
    names = [f"coresample-rank{rank}-{host}-{run(rank)}.csprof" for rank in (0, 1)]
    names += [f"out/{host}/2-{run(2, '-o', 'out/%h/%r-%p.csprof')}.csprof"]
    names += [f"coresample-rank3-{host}-{run(3, '-o', 'flames.svg')}.csprof", "flames.rank3.svg"]
    assert {str(path.relative_to(work.folder)) for path in work.folder.rglob("*") if path.is_file()} == set(names)
    assert [run["rank"] for run in report(work, "out/%h/%r-%p.csprof")["runs"]] == [2]


def test_a_thousand_recordings_add_up(work, python):
    program = """
        import random, time
        def one(depth): return random.choice(calls)(depth - 1) if depth else sum(range(300))
        def other(depth): return random.choice(calls)(depth - 1) if depth else sum(range(300))
        calls = [one, other]
        while time.process_time() < 0.5:
            one(7)
    """
    recording = work.record(python, work.write("main.py", program), options=["--rate", "2000"], env=as_task(0))
    one = work.folder / "profile-0.rank0.csprof"
    assert not recording.path.exists()
    (work.folder / "job").mkdir()
    for rank in range(1000):
        os.link(one, work.folder / f"job/{rank}.csprof")

    def figures(name, *options):
        found = report(work, name, *options)
        return found["total_ns"], {row["function"]["name"]: row["self"] for row in found["rows"]}

    (total_ns, rows), (all_ns, all_rows) = figures(one), figures("job", "--imbalance")
    assert all_ns == 1000 * total_ns
    assert all_rows["other"] == dict.fromkeys(["min_ns", "mean_ns", "max_ns"], rows["other"]["ns"]) | {"max_rank": 0}


POOLS = """
import multiprocessing, sys, time
from concurrent.futures import ProcessPoolExecutor

def task(_):
    end = time.thread_time() + 0.15
    while time.thread_time() < end:
        sum(range(2000))  # @task

if __name__ == "__main__":
    kind = sys.argv[1]
    if kind == "futures":
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(task, range(4)))
    elif kind == "joblib":
        from joblib import Parallel, delayed
        Parallel(2)(delayed(task)(n) for n in range(4))
    elif kind == "dask":
        from distributed import Client, LocalCluster
        options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            client.gather(client.map(task, range(4)))
    else:
        with multiprocessing.get_context(kind).Pool(2) as pool:
            pool.map(task, range(4), 1)
"""


@pytest.mark.parametrize("kind", ["fork", "forkserver", "spawn", "futures", "joblib", "dask"])
def test_a_pool_of_processes_gives_one_profile(work, kind):
    recording = work.record(sys.executable, work.write("main.py", POOLS), kind)
    assert list(work.folder.glob("*.csprof")) == [recording.path]
    tasks = recording.stacks().under("task")
    assert tasks.seconds == pytest.approx(0.6, rel=0.25), tasks
    # joblib gives the functions that it sends a made-up file name, so only the line's number is checked.
    place = ("task", work.markers["task"][1])
    on_line = tasks.where(lambda stack: any((frame.name, frame.line) == place for frame in stack))
    assert on_line.whole().share_of(tasks) > 0.7, tasks
    found = report(work, recording.path, "--by", "process")
    parent = min(row["process"]["pid"] for row in found["rows"])
    workers = report(work, recording.path, "--by", "process", "--focus", "function:task")["rows"]
    assert workers and parent not in [row["process"]["pid"] for row in workers]
