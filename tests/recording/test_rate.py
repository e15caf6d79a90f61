"""`--rate auto` takes fewer samples as they add up, and the weights stay right."""

import json

import pytest
from harness import ROOT, Recording
from harness.comparison import report
from harness.losses import notes

# Two processes, so that the samples add up sooner.
PROGRAM = """
    import coresample, os, time
    def burn(seconds):
        end = time.process_time() + seconds
        while time.process_time() < end:
            for _ in range(200_000): pass
    def early(): burn(2)
    def middle(): burn(3.5)
    def late(): burn(2)
    def block(): burn(0.5)
    child = os.fork()
    early(), middle(), late()
    if child == 0: os._exit(0)
    os.wait()
    with coresample.profile() as profile:
        block()
    profile.save("block.csprof")
"""


@pytest.mark.usefixtures("perf_events")
def test_the_rate_falls_and_a_block_raises_it(work, python):
    recording = work.record(python, work.write("main.py", PROGRAM), env={"PYTHONPATH": str(ROOT / "python")})
    document = report(work, recording.path)
    totals = {row["function"]["name"]: row["total"] for row in document["rows"]}
    seconds = {name: totals[name]["ns"] / 1e9 for name in ("early", "middle", "late", "block")}
    assert seconds == pytest.approx({"early": 4, "middle": 7, "late": 4, "block": 0.5}, rel=0.15)
    rates = {name: totals[name]["samples"] / seconds[name] for name in seconds}
    assert rates["early"] > 800 and rates["late"] < 280 and rates["block"] > 800, rates
    # The two have the same share, and the one with fewer samples is less sure.
    assert totals["late"]["margin"] > 1.15 * totals["early"]["margin"]
    assert document["runs"][0]["rate_is_auto"] and document["quality"]["lost"] < 0.03
    assert Recording(work, work.folder / "block.csprof", "", "").stacks().share("block") > 0.9


def test_a_block_under_run_starts_no_command_until_it_is_read(work, python):
    program = """
        import coresample, json, resource
        children = lambda: resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        profiles, before = [], children()
        for _ in range(5):
            with coresample.profile() as profile:
                for _ in range(2_000_000): pass
            profiles.append(profile)
        print(json.dumps([children() - before, [json.loads(it.report("--json"))["samples"] for it in profiles]]))
    """
    recording = work.record(python, work.write("main.py", program), env={"PYTHONPATH": str(ROOT / "python")})
    faults, samples = json.loads(recording.stdout)
    assert faults == 0 and all(samples)
    assert report(work, recording.path)["quality"]["lost"] < 0.1


@pytest.mark.alone
def test_hundreds_of_busy_threads_lose_nothing(work, python):
    program = """
        import threading, time, zlib
        data, ready = str(list(range(60_000))).encode(), threading.Barrier(256)
        def work():
            ready.wait()
            while time.thread_time() < 0.02: zlib.compress(data)
        threads = [threading.Thread(target=work) for _ in range(256)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(time.process_time())
    """
    recording = work.record(python, work.write("main.py", program))
    assert recording.stacks().under("work").seconds == pytest.approx(float(recording.stdout), rel=0.25)
    assert "fell behind" not in notes(recording)


# Each round spends its second half in the kernel. Steady ones drift slowly, so that no tick stays on the border.
ROUNDS = """
    import io, random, sys, time
    tick, varies = time.clock_getres(6), sys.argv[1] == "varied"
    entropy, block = io.FileIO("/dev/urandom"), bytearray(40_000)
    end = time.monotonic()
    while time.process_time() < 3:
        length = tick * (random.uniform(0.5, 1.5) if varies else 1.002)
        end += length
        while time.monotonic() < end - length / 2: pass
        while time.monotonic() < end: entropy.readinto(block)
"""


@pytest.mark.alone
@pytest.mark.usefixtures("perf_events")
@pytest.mark.parametrize("rounds", ["as long as the tick", "varied"])
def test_work_in_step_with_the_tick_gets_a_note(work, python, rounds):
    recording = work.record(python, work.write("main.py", ROUNDS), rounds)
    assert ("locked on" in " ".join(recording.stderr.split())) == (rounds != "varied")


def test_a_starved_recorder_says_that_it_looked_too_seldom(work, python):
    program = """
        import os, signal, time
        for _ in range(10):
            os.kill(os.getppid(), signal.SIGSTOP)
            for _ in range(20): time.sleep(0.005), sum(range(50_000))
            os.kill(os.getppid(), signal.SIGCONT)
            time.sleep(0.02)
    """
    recording = work.record(python, work.write("main.py", program), options=["--clock", "wall"])
    assert "looked at only every" in notes(recording)


@pytest.mark.usefixtures("perf_events")
def test_a_rate_that_the_machine_cannot_deliver_is_named(work):
    """Seccomp filters make each return from a handler as slow as in a slow virtual machine."""
    source = """
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <time.h>
        static struct sock_filter rules[4000] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rt_sigreturn, 1, 0),
            BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW), BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16),
            [4 ... 3998] = BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 3), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
        int main(void) {
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            for (int n = 0; n < 4; n++) prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4000, rules});
            while (clock() < 1500000) for (volatile int turn = 0; turn < 3000000; turn++);
        }
    """
    recording = work.record(work.compile("slow.c", source, output="slow"), options=["--rate", "20000"])
    assert "one takes about as long as the time between two" in notes(recording)
