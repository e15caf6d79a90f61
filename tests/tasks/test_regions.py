"""Regions in tasks, and reports by region."""

import json
import re

import pytest
from harness import ROOT, interpreter

PACKAGE = {"PYTHONPATH": str(ROOT / "python")}
PROGRAM = """
    import asyncio, contextlib, time
    import coresample

    def burn(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end: sum(range(2000))  # @burn

    async def waiter():
        with coresample.region("waiter"):
            await asyncio.gather(nap(), nap())

    async def nap():
        await asyncio.sleep(0.4)  # @nap

    @coresample.region("decorated")
    async def decorated():
        for _ in range(5):
            burn(0.02)
            await asyncio.sleep(0)

    @contextlib.asynccontextmanager
    async def managed():
        with coresample.region("managed"):
            yield

    async def in_block():
        async with managed():
            for _ in range(5):
                burn(0.03)
                await asyncio.sleep(0)
        burn(0.1)

    async def main():
        await asyncio.gather(waiter(), decorated(), decorated(), in_block())

    with coresample.region("all"):
        asyncio.run(main())
    for _ in range(3):
        with coresample.region("empty"): pass
"""


def about(seconds):
    return pytest.approx(seconds, rel=0.4)


def record(work, version, program, clock):
    path = work.write("main.py", program)
    recording = work.record(interpreter(version), path, options=["--clock", clock], env=PACKAGE)
    return recording, {row["name"]: row for row in json.loads(recording.report("--json", "--by", "region"))["rows"]}


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.11", "3.13", "3.14t", "3.15"])
def test_a_region_holds_its_own_tasks_time_alone(work, version):
    recording, rows = record(work, version, PROGRAM, "cpu")
    counts = {"all": 1, "waiter": 1, "decorated": 2, "managed": 1, "empty": 3, "[no region]": None}
    assert {name: row["count"] for name, row in rows.items()} == counts
    seconds = {name: row["total"]["ns"] / 1e9 for name, row in rows.items()}
    assert seconds["decorated"] == about(0.2) and seconds["managed"] == about(0.15) and seconds["waiter"] < 0.02
    assert seconds["all"] == about(0.45) and rows["all"]["self"]["ns"] == about(0.1e9)
    assert rows["decorated"]["hottest_line"]["line"] == work.markers["burn"][1]
    assert recording.stacks("--region", "decorated").share("decorated") > 0.9
    assert re.search(r" 2 +[\d.]+ ms +decorated +main.py:6", recording.report("--by", "region"))


def test_on_the_async_clock_it_holds_the_waits_of_the_tasks_that_it_awaits(work):
    recording, rows = record(work, "3.12", PROGRAM, "async")
    waiter, whole = recording.stacks("--region", "waiter"), recording.stacks()
    assert waiter.share("waiter") > 0.9 and waiter.under("waiter", ">nap@nap").seconds > 0.5, waiter
    assert rows["waiter"]["count"] == 1 and rows["all"]["total"]["ns"] > 0.9e9 * whole.seconds
    assert recording.stacks("--region", "managed").share("in_block") > 0.9
    on_threads = recording.stacks("--clock", "wall", "--region", "decorated")
    assert on_threads.share("decorated") > 0.7, on_threads


def test_tasks_that_take_turns_faster_than_the_samples_keep_their_own_time(work):
    program = """
        import asyncio, coresample

        @coresample.region("left")
        async def left():
            for _ in range(600):
                sum(range(20000))
                await asyncio.sleep(0)

        @coresample.region("right")
        async def right():
            for _ in range(600):
                sum(range(20000))
                await asyncio.sleep(0)

        async def main():
            await asyncio.gather(left(), right())

        asyncio.run(main())
    """
    recording, _ = record(work, "3.13", program, "cpu")
    stacks = recording.stacks("--region", "left")
    assert stacks.share("left") > 0.95 and stacks.seconds > 0.95 * recording.stacks().under("left").seconds, stacks


def test_a_region_in_an_abandoned_generator_ends_with_it(work):
    program = """
        import asyncio, coresample

        async def rows():
            with coresample.region("rows"):
                yield
                yield

        async def main():
            async for _ in rows():
                break
            await asyncio.sleep(0.01)
            sum(range(5_000_000))

        asyncio.run(main())
    """
    _, rows = record(work, "3.12", program, "cpu")
    assert rows["rows"]["count"] == 1 and rows["rows"]["total"]["ns"] < 0.02e9


def test_a_region_holds_its_own_tasks_memory_alone(work):
    program = """
        import asyncio, coresample

        async def take(name, megabytes):
            with coresample.region(name):
                for _ in range(10):
                    await asyncio.sleep(0)
                    kept.append(bytes(megabytes << 20))

        async def main():
            await asyncio.gather(take("small", 3), take("large", 12))

        kept = []
        asyncio.run(main())
    """
    recording = work.record(interpreter("3.12"), work.write("main.py", program), options=["--memory"], env=PACKAGE)
    report = json.loads(recording.report("--json", "--by", "region", "--metric", "allocated"))
    megabytes = {row["name"]: row["total"]["bytes"] >> 20 for row in report["rows"]}
    assert (megabytes["small"], megabytes["large"]) == (about(30), about(120))
