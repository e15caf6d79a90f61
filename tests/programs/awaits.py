"""Every way to await. Each wait prints how long it took, under the name of the line that must stand above it."""

import asyncio
import collections
import contextlib
import json
import sys
import time

NAP = 0.12
seconds = collections.Counter()


async def nap(way):
    start = time.monotonic()
    await asyncio.sleep(NAP)  # @nap
    seconds[way] += time.monotonic() - start


def block(way):
    start = time.monotonic()
    time.sleep(NAP)  # @block
    seconds[way] += time.monotonic() - start


async def naps(way):
    await nap(way)  # @yield
    yield


@contextlib.asynccontextmanager
async def managed():
    await nap("managed")  # @enter
    yield


class Awaitable:
    def __await__(self):
        return nap("awaitable").__await__()


async def blocker():
    block("blocker")


async def main():
    unawaited = asyncio.ensure_future(nap("unawaited"))
    await nap("direct")  # @direct
    await asyncio.ensure_future(nap("task"))  # @task
    await asyncio.gather(nap("gather"), asyncio.gather(nap("gather"), nap("gather")))  # @gather
    await asyncio.wait([asyncio.ensure_future(nap("wait")) for _ in range(2)])  # @wait
    await asyncio.wait_for(nap("wait_for"), 100)  # @wait_for
    await asyncio.shield(nap("shield"))  # @shield
    for result in asyncio.as_completed([nap("as_completed"), nap("as_completed")]):
        await result  # @as_completed
    async for _ in naps("generator"):  # @generator
        pass
    async with managed():  # @managed
        pass
    await Awaitable()  # @awaitable
    await asyncio.gather(blocker())  # @blocker
    await asyncio.to_thread(block, "to_thread")  # @to_thread
    if sys.version_info >= (3, 11):  # noqa: UP036
        async with asyncio.TaskGroup() as group:  # @group
            group.create_task(nap("group"))
            group.create_task(nap("group"))
    await unawaited


if "uvloop" in sys.argv:
    from uvloop import run
else:
    from asyncio import run
run(main())  # @top
print(json.dumps(seconds))
