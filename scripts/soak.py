"""Profiles mixed work at the highest rate for a long time, and fails on a crash, a hang, a wrong result or growth.

python scripts/soak.py [--minutes 20] [--engine auto]
"""

import argparse
import asyncio
import ctypes
import gc
import hashlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOL = os.environ.get("CORESAMPLE", str(Path(__file__).resolve().parents[1] / "target/release/coresample"))
HANG_SECONDS = 120
# What the second half of the run may add. The recorder's tables take the first minutes to reach their limits.
ALLOWED_GROWTH = {"program kB": 4096, "program mappings": 40, "program descriptors": 0, "program timers": 4}
ALLOWED_GROWTH |= {"recorder kB": 4096, "recorder mappings": 100, "recorder descriptors": 16}


def threads() -> object:
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda level: len(zlib.compress(bytes(range(256)) * 4000, level)), range(1, 9)))


def fork() -> object:
    if (child := os.fork()) == 0:
        os._exit(sum(range(200_000)) % 100)
    return os.waitpid(child, 0)[1]


def spawn() -> object:
    return subprocess.check_output("seq 20000 | cksum", shell=True, env={"PATH": os.defpath})


def recursion(depth: int = 200) -> object:
    return list(map(recursion, [depth - 1]))[0] if depth else sum(range(300_000))


def new_code() -> object:
    return [eval("sum(x * x for x in range(2000))") for _ in range(50)]


def callbacks() -> object:
    numbers, pointer = (ctypes.c_int * 500)(*range(500, 0, -1)), ctypes.POINTER(ctypes.c_int)
    compare = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(lambda a, b: a[0] - b[0])
    ctypes.CDLL(None).qsort(numbers, len(numbers), 4, compare)
    return list(numbers)


def own_signals() -> object:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    sum(range(100_000))
    signal.raise_signal(signal.SIGURG)
    found = [signal.sigtimedwait([signal.SIGURG], 0) is not None for _ in range(2)]
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGURG])
    return found


def system_calls() -> object:
    with open("/dev/zero", "rb", buffering=0) as zero:
        return hashlib.sha256(zero.read(8 << 20)).digest(), ctypes.CDLL(None).usleep(1000)


def coroutines() -> object:
    async def gather() -> object:
        return await asyncio.gather(*(asyncio.sleep(0, number) for number in range(200)))

    return asyncio.run(gather())


def work(seconds: float) -> None:
    """Prints a line after each round, until the time is up."""
    tasks: list[Callable[[], object]] = [threads, fork, spawn, recursion, new_code, callbacks]
    tasks += [own_signals, system_calls, coroutines]
    expected, end = [task() for task in tasks], time.monotonic() + seconds
    while time.monotonic() < end:
        for task, result in zip(tasks, expected):
            assert task() == result, task.__name__
        gc.collect()
        print(json.dumps(usage("program", os.getpid()) | usage("recorder", os.getppid())), flush=True)


def usage(name: str, pid: int) -> dict[str, int]:
    def text(file: str) -> str:
        path = Path(f"/proc/{pid}/{file}")
        return path.read_text() if path.exists() else ""

    return {
        f"{name} kB": int(text("status").split("RssAnon:")[1].split()[0]),
        f"{name} mappings": text("maps").count("\n"),
        f"{name} descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        f"{name} timers": text("timers").count("ID:"),
    }


def supervise(minutes: float, engine: str, output: Path) -> list[str]:
    """Returns what went wrong."""
    command = [TOOL, "run", "-q", "--rate", "20000", "--engine", engine, "-o", str(output), "--", sys.executable]
    command += ["-Wignore", __file__, "--work", "--minutes", str(minutes)]
    rounds = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, start_new_session=True) as tool:
        assert tool.stdout
        while select.select([tool.stdout], [], [], HANG_SECONDS)[0]:
            if not (line := tool.stdout.readline()):
                break
            rounds.append(json.loads(line))
        else:
            os.killpg(tool.pid, signal.SIGKILL)
            return [f"no progress for {HANG_SECONDS} s"]
    if tool.returncode != 0 or len(rounds) < 8:
        return [f"status {tool.returncode} after {len(rounds)} rounds"]

    report = json.loads(subprocess.check_output([TOOL, "report", "--json", "--by", "layer", output]))
    problems = [] if report["runs"][0]["exit_code"] == 0 else ["the recording has no end"]
    print(f"{len(rounds)} rounds, {report['samples']} samples, {output.stat().st_size} bytes, {report['quality']}")
    quarter = len(rounds) // 4
    for name, allowed in ALLOWED_GROWTH.items():
        halfway, end = (min(row[name] for row in rounds[start:][:quarter]) for start in (quarter, 3 * quarter))
        print(f"{name}: {halfway} in the second quarter, {end} in the last")
        problems += [f"{name} grew by {end - halfway}"] if end - halfway > allowed else []
    return problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--work", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        work(arguments.minutes * 60)
    else:
        with tempfile.TemporaryDirectory() as folder:
            sys.exit("\n".join(supervise(arguments.minutes, arguments.engine, Path(folder, "soak.csprof"))) or 0)
