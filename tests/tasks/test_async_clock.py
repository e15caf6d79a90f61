"""`--clock async`: each task's elapsed time, under the chain that awaits it."""

import json
import re

import pytest
from harness import ROOT, interpreter
from harness.interpreters import VERSIONS

ASYNC = ["--clock", "async"]
WITH_TASKS = VERSIONS[VERSIONS.index("3.9") :]


def about(seconds):
    return pytest.approx(seconds, rel=0.4)


def record(work, python, program, *arguments, **options):
    return work.record(python, work.write("main.py", program), *arguments, options=ASYNC, **options)


def report(recording, *options):
    return json.loads(recording.report("--json", *options))


def check_awaits(work, python, *arguments, engine="auto"):
    recording = record(work, python, (ROOT / "tests/programs/awaits.py").read_text(), *arguments, engine=engine)
    stacks, seconds = recording.stacks(), json.loads(recording.stdout)
    awaits = stacks.where(lambda stack: stack[-1].name in ("[await]", "[ready]"))
    lone = awaits.where(lambda stack: stack[0].name == "nap")
    assert lone.seconds == about(seconds.pop("unawaited")), stacks
    for way in "blocker", "to_thread":
        blocked = stacks.under("<module>@top", f">main@{way}", "block@block").with_state("[sleep]")
        assert blocked.seconds == about(seconds.pop(way)), (way, stacks)
    for way, spent in seconds.items():
        chain = awaits.under("<module>@top", f">main@{way}")
        assert chain.under("nap@nap", ">sleep", "$").seconds == about(spent) == chain.seconds, (way, stacks)
    assert awaits.under("main@generator", ">naps@yield", ">nap").seconds > 0
    assert awaits.under("main@managed", "managed@enter", ">nap").seconds > 0
    assert awaits.under("main@gather", ">nap").seconds == about(seconds["gather"])
    return recording


@pytest.mark.parametrize("version", WITH_TASKS)
def test_every_way_to_await(work, version):
    check_awaits(work, interpreter(version))


def test_every_way_to_await_on_uvloop(work, python):
    assert "uv_run" in check_awaits(work, python, "uvloop").stacks("--clock", "wall").names


def test_every_way_to_await_without_an_agent(work):
    check_awaits(work, interpreter("3.14"), engine="ptrace")


BUSY = """
    import asyncio, sys, time, zlib

    def burn(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end: zlib.compress(bytes(20000))  # @burn

    async def hog():
        burn(0.3)  # @hog

    async def sleeper():
        for _ in range(2):
            time.sleep(0.15)  # @sleeper
            await asyncio.sleep(0.05)

    async def polite():
        for _ in range(400):
            sum(range(20000))  # @polite
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(hog())  # @first
        await sleeper()
        await polite()
        asyncio.get_running_loop().call_soon(burn, 0.1)
        await asyncio.sleep(0.01)

    burn(0.3)  # @before
    __import__(sys.argv[1]).run(main())
    print(time.process_time())
"""


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_lines_that_block_the_loop_and_the_other_views(work, python, loop):
    recording = record(work, python, BUSY, loop)
    stacks = recording.stacks()
    running = stacks.where(lambda stack: all(frame.name != "[off cpu]" for frame in stack))
    hog = running.under("main@first", ">hog@hog", ">burn")
    assert hog.seconds == about(0.3) and hog.share("burn@burn", "*@=libz") > 0.5, stacks
    assert running.under("burn").seconds == about(0.4) and stacks.under("*@before").seconds == 0

    stalls = {row["line"]: row for row in report(recording)["stalls"]}
    burn, sleeper = (stalls[work.markers[name][1]] for name in ("burn", "sleeper"))
    assert burn["longest_ns"] > 0.15e9 and burn["off_cpu_ns"] < 0.2 * burn["ns"]
    assert sleeper["off_cpu_ns"] == about(0.3e9) and 0.1e9 < sleeper["longest_ns"] < 0.75 * sleeper["ns"]
    # Its steps are short, though a busy machine can hold any of them up.
    polite = stalls.get(work.markers["polite"][1], {"longest_ns": 0})
    assert polite["longest_ns"] < 0.7e9 * stacks.under("polite@polite").seconds
    assert re.search(r"blocked the event loop.*\n(.*\n)*.*time\.sleep\(0\.15\).*waited", recording.stderr)
    assert "of CPU time was spent outside tasks" in " ".join(recording.stderr.split())

    cpu, wall = (report(recording, "--clock", clock, "--by", "thread") for clock in ("cpu", "wall"))
    assert cpu["total_ns"] == pytest.approx(float(recording.stdout) * 1e9, rel=0.2) and cpu["off_cpu_ns"] == 0
    assert wall["total_ns"] == pytest.approx(wall["runs"][0]["duration_ns"], rel=0.25)
    assert len(wall["rows"]) == 1 and "[await]" not in wall["waits_ns"] and "stalls" not in wall


def test_at_a_low_rate_a_heavy_sample_is_no_stall(work, python):
    program = """
        import asyncio, time

        async def main():
            while time.thread_time() < 1:
                sum(range(10000))  # @step
                await asyncio.sleep(0)

        asyncio.run(main())
    """
    recording = work.record(python, work.write("main.py", program), options=[*ASYNC, "--rate", "30"])
    stalled_ns = sum(row["ns"] for row in report(recording).get("stalls", []))
    assert stalled_ns < 0.3e9 * recording.stacks().under("main@step").seconds


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_tasks_are_counted_by_kind_among_thousands_that_wait(work, version):
    program = """
        import asyncio, time

        async def idle(end):
            await end.wait()  # @idle

        async def request():
            await asyncio.sleep(0.3)  # @request

        async def main():
            end = asyncio.Event()
            waiting = [asyncio.create_task(idle(end)) for _ in range(2000)]
            await asyncio.sleep(0)
            start = time.monotonic()
            await asyncio.sleep(1.5)
            for _ in range(2):
                await asyncio.gather(request(), asyncio.create_task(request(), name="urgent"))  # @gather
            print(time.monotonic() - start)
            end.set()
            await asyncio.gather(*waiting)

        asyncio.run(main())
    """
    recording = record(work, interpreter(version), program)
    rows = {row["name"]: row for row in report(recording, "--by", "task")["rows"]}
    assert rows["idle"]["count"] == 2000 and rows["idle"]["total"]["ns"] == about(2000e9 * float(recording.stdout))
    assert rows["idle"]["hottest_line"]["line"] == work.markers["idle"][1]
    assert {rows[name]["count"] for name in ("request", "urgent")} <= {1, 2}
    assert re.search(r"2,000 .* idle +main.py:4", recording.report("--by", "task"))


@pytest.mark.parametrize("version", ["3.12", "3.15"])
def test_hundreds_of_short_requests_at_once_keep_their_time_and_their_chains(work, version):
    program = """
        import asyncio, random, time

        async def query(seconds):
            start = time.monotonic()
            await asyncio.sleep(seconds)  # @query
            waits.append(time.monotonic() - start)

        async def request():
            await asyncio.gather(query(random.random() * 0.2), query(0.05))  # @request

        async def client():
            while time.monotonic() < end:
                await asyncio.create_task(request())  # @client

        async def main():
            await asyncio.gather(*[client() for _ in range(100)])

        waits, end = [], time.monotonic() + 3
        asyncio.run(main())
        print(sum(waits))
    """
    recording = record(work, interpreter(version), program)
    queries = recording.stacks().under("query@query")
    assert queries.seconds == about(float(recording.stdout))
    assert queries.share("main", ">client@client", ">request@request", ">query") > 0.7, queries


def test_loops_in_two_threads_and_a_fork(work):
    program = """
        import asyncio, os, threading, time

        async def elsewhere():
            await asyncio.sleep(0.4)  # @elsewhere

        async def main():
            other = asyncio.ensure_future(asyncio.sleep(0.4))
            await asyncio.sleep(0)
            if os.fork() == 0:
                time.sleep(0.3)
                os._exit(0)
            await other  # @main

        thread = threading.Thread(target=lambda: asyncio.run(elsewhere()))
        thread.start()
        asyncio.run(main())  # @top
        thread.join(), os.wait()
    """
    for version in "3.10", "3.13":
        recording = record(work, interpreter(version), program)
        stacks = recording.stacks().with_state("[await]")
        assert stacks.under("<lambda>", ">elsewhere@elsewhere").seconds > 0.2, stacks
        assert stacks.under("<module>@top", ">main@main", ">sleep").seconds > 0.2, stacks
        assert len(report(recording, "--by", "thread")["rows"]) == 2
        assert len(report(recording, "--by", "process")["rows"]) == 1


@pytest.mark.parametrize("version", ["3.9", "3.15"])
def test_the_program_sees_its_loop_as_in_a_bare_run(work, version):
    program = """
        import asyncio, gc, sys, threading

        async def main():
            loop, task = asyncio.get_running_loop(), asyncio.ensure_future(asyncio.sleep(0.2))
            await asyncio.sleep(0.1)
            print(sorted(one.get_name() for one in asyncio.all_tasks()), task._callbacks, sys.getrefcount(task))
            print(loop.get_task_factory(), loop.get_debug(), sys.getprofile(), sys.gettrace(), gc.callbacks)
            print([hook.__name__ for hook in sys.get_asyncgen_hooks()], sorted(sys.modules), threading.active_count())
            await task

        asyncio.run(main())
    """
    recording = record(work, interpreter(version), program)
    assert recording.stdout == work.run(interpreter(version), "main.py").stdout
    assert recording.stacks().with_state("[await]").seconds > 0.1


def test_a_program_without_tasks_gets_wall_time_and_a_note(work, python):
    recording = record(work, python, "import time\ntime.sleep(0.2)  # @nap")
    assert "No asyncio task was seen" in recording.stderr and recording.stacks().under("*@nap").seconds > 0.1
    assert "--clock async" in work.coresample("report", recording.path, "--by", "task", status=2).stderr


@pytest.mark.parametrize("clock", ["cpu", "wall"])
def test_the_other_clocks_point_to_this_one(work, python, clock):
    program = """
        import asyncio
        async def main():
            sum(range(2_000_000))
            await asyncio.sleep(2)
        asyncio.run(main())
    """
    recording = work.record(python, work.write("main.py", program), options=["--clock", clock])
    assert "`--clock async` shows the lines" in " ".join(recording.stderr.split())


SERVER = """
import asyncio

async def connection():
    await asyncio.sleep(1000)  # @connection

async def serve():
    await asyncio.gather(*[connection() for _ in range(3)])  # @serve

def start():
    loop = asyncio.new_event_loop()
    background(loop.run_until_complete, serve())
    for _ in range(3):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
"""


@pytest.mark.parametrize("version", ["3.9", "3.12", "3.15"])
def test_attach_and_stacks_find_tasks_that_were_there_before(running, version):
    target = running.obedient(SERVER, interpreter(version))
    target.do("start()")
    text = running.work.coresample("stacks", target.pid).stdout
    title = r"3 tasks in thread \d+ \(connection\): \[await\]"
    assert re.search(title + r"\n.* sleep .*\n.* connection .*\n.* serve ", text), text
    attachment = running.attach(*ASYNC, target.pid)
    target.do("time.sleep(0.4)")
    assert attachment.detach().under("serve@serve", ">connection@connection").seconds > 0.6


def test_the_manuals_service_leads_to_its_three_lines(work, python):
    shown = (ROOT / "docs/asyncio.md").read_text()
    recording = work.record(python, ROOT / "examples/service/main.py", options=ASYNC)

    def lists(text):
        paragraphs = {paragraph.split(",")[0]: paragraph for paragraph in text.split("\n\n")}
        titles = "Hottest Python lines", "Lines that blocked the event loop"
        return [re.findall(r"(\w+\.py):(\d+)", paragraphs[title]) for title in titles]

    (hot, blocking), (shown_hot, shown_blocking) = lists(recording.stderr), lists(shown)
    assert set(hot[:3]) == set(shown_hot[:3]) and set(blocking) >= set(shown_blocking), recording.stderr
    assert shown_hot[0] not in blocking and len(shown_blocking) == 2


def test_a_plain_function_of_fastapi_stands_under_its_request(work, python):
    example = (ROOT / "examples/service/shop.py").read_text()
    work.write("shop.py", example.replace("async def price", "def price").replace("0.3", "0").replace("1_000_000", "9"))
    recording = record(work, python, (ROOT / "examples/service/main.py").read_text())
    stacks = recording.stacks()
    assert stacks.under("run_asgi", "run_in_threadpool", "price", ">fetch_rate").seconds == about(0.75), stacks
    assert all(row["function"]["name"] != "fetch_rate" for row in report(recording).get("stalls", []))


def test_a_pause_and_the_live_view(running):
    target = running.obedient(SERVER)
    target.do("start()")
    table = running.work.coresample("top", *ASYNC, "--by", "task", "--duration", "1", target.pid).stdout
    assert re.search(r" 3 .* connection ", table), table

    attachment = running.attach(*ASYNC, "--paused", target.pid)
    for command, seconds in ("start", 0.3), ("stop", 0.8), ("start", 0.3), ("stop", 0):
        running.work.coresample("ctl", attachment.recorder.pid, command)
        target.do(f"time.sleep({seconds})")
    waited = attachment.detach().under("connection@connection").seconds
    (run,) = json.loads(running.work.coresample("report", "--json", attachment.path).stdout)["runs"]
    assert waited == about(3 * run["recorded_ns"] / 1e9)
