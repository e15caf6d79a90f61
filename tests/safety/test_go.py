"""Go uses SIGURG itself, by raw system calls, on small stacks. It must lose none of its own and get none of ours."""

import pytest
from harness import ROOT, Workspace, require
from harness.comparison import PROGRAMS, report, unharmed

# A lost preemption is a hang.
PATIENCE = {"timeout": 120}
NO_PREEMPTION = {"GODEBUG": "asyncpreemptoff=1"}
PLAIN, WITH_CGO = ["preemption.go"], ["preemption.go", "preemption_exports.go"]
BUILDS = {
    "library": ("c-shared", WITH_CGO),
    "cgo": ("exe", WITH_CGO),
    "static": ("exe", PLAIN),
    # It has the loader, and so could load the agent, but no libc.
    "pie": ("pie", PLAIN),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("go"))

    def build(kind):
        (mode, files), path = BUILDS[kind], work.folder / kind
        if not path.exists():
            variables = {"GO111MODULE": "off", "CGO_ENABLED": str(int(files == WITH_CGO))}
            sources = [PROGRAMS / name for name in files]
            work.run(require("go"), "build", f"-buildmode={mode}", "-o", path, *sources, env=variables)
        return path

    return build


def in_go(stacks):
    return stacks.under("main.spin").seconds


@pytest.mark.parametrize("engine", ["perf", "timer", "ptrace"])
def test_a_library_collects_garbage_beside_a_busy_loop(work, python, built, perf_events, engine):
    code = f"import ctypes; ctypes.CDLL('{built('library')}').Collect(); print('collected')"
    recording = unharmed(work, python, "-c", code, engine=engine, options=["--rate", "5000"], **PATIENCE)
    assert in_go(recording.stacks()) > 0
    notes = report(work, recording.path)["notes"]
    assert any("uses SIGURG itself" in note for note in notes) == (engine != "ptrace")


@pytest.mark.parametrize("blocked", ["every signal", "SIGURG alone", "by its creator", "for a signalfd"])
def test_a_thread_that_blocked_the_signal_earlier_can_be_preempted(work, python, built, engine, blocked):
    script = f"""
        import ctypes, signal
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1)
        signals = [signal.SIGURG] if {blocked == "SIGURG alone"} else signal.valid_signals()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signals if {blocked == "by its creator"} else [])
        pool.submit(signal.pthread_sigmask, signal.SIG_BLOCK, signals).result()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        if {blocked == "for a signalfd"}:
            assert ctypes.CDLL(None).signalfd(-1, bytes([255] * 128), 0) >= 0
        pool.submit(ctypes.CDLL("{built("library")}").CollectAfterMasking).result()
        print(signal.SIGURG in pool.submit(signal.pthread_sigmask, signal.SIG_BLOCK, []).result())
    """
    assert unharmed(work, python, work.write("main.py", script), engine=engine, **PATIENCE).stdout == "True\n"


def test_a_sample_that_outlasts_the_change_of_signal_in_a_block_goes_to_the_programs_handler(work, python):
    """The kernel may have merged one of Go's signals with it, and Go would wait for that for ever."""
    source = """
        #define _GNU_SOURCE
        #include <signal.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        static volatile sig_atomic_t has_marked_one;
        static void handler(int signal, siginfo_t *info, void *context) { has_marked_one |= info->si_errno == 7; }
        int gets_a_late_sample(void) {
            struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
            sigaction(SIGURG, &action, 0);
            while (action.sa_sigaction == handler) sigaction(SIGURG, 0, &action);
            siginfo_t sample = {.si_signo = SIGURG, .si_code = POLL_IN, .si_errno = 7};
            syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), SIGURG, &sample);
            return has_marked_one;
        }
    """
    call = f"ctypes.CDLL('{work.compile('late.c', source)}').gets_a_late_sample()"
    script = f"import ctypes, coresample\nwith coresample.profile(): print({call})"
    assert work.run(python, "-c", script, env={"PYTHONPATH": str(ROOT / "python")}, **PATIENCE).stdout == "1\n"


@pytest.mark.parametrize("loaded", ["before", "within"])
def test_a_library_in_a_block(work, python, built, loaded):
    script = f"""
        import ctypes, sys, coresample

        if sys.argv[1] == "before":
            ctypes.CDLL("{built("library")}")
        for name in "first", "second":
            with coresample.profile(rate=5000) as block:
                ctypes.CDLL("{built("library")}").Collect()
            block.save(name + ".csprof")
        ctypes.CDLL("{built("library")}").Collect()
    """
    work.run(python, work.write("main.py", script), loaded, env={"PYTHONPATH": str(ROOT / "python")}, **PATIENCE)
    assert in_go(work.stacks("first.csprof")) > 0 and in_go(work.stacks("second.csprof")) > 0


# With a handler for SIGWINCH, the tracer's clock sends SIGURG until Go comes.
@pytest.mark.parametrize("setup", ["", "signal.signal(signal.SIGWINCH, print)"], ids=["plain", "resizable"])
def test_a_library_that_is_loaded_after_attaching(running, built, perf_events, setup):
    target = running.obedient(f"import ctypes, signal\nsignal.alarm({PATIENCE['timeout']})\n{setup}")
    attachment = running.attach(target.pid, "--rate", "5000")
    target.do(f"first(0.05), [ctypes.CDLL('{built('library')}').Collect() for _ in range(2)]")
    assert in_go(attachment.detach()) > 0


@pytest.mark.parametrize("kind", ["cgo", "static", "pie"])
def test_a_child_program(work, built, engine, kind):
    commands = f"{built(kind)} collect && GODEBUG={NO_PREEMPTION['GODEBUG']} {built(kind)} count"
    recording = unharmed(work, "sh", "-c", commands, engine=engine, **PATIENCE)
    assert recording.stdout == "collected\n0\n"
    assert (in_go(recording.stacks()) > 0) == (kind == "cgo")


@pytest.mark.parametrize("kind", ["static", "pie"])
def test_a_program_without_libc_is_traced(work, built, perf_events, kind):
    recording = work.record(built(kind), "collect", options=["--rate", "5000"], **PATIENCE)
    assert recording.stdout == "collected\n" and in_go(recording.stacks()) > 0


def test_a_library_that_listens_for_every_signal_gets_no_sample(work, python, built, engine):
    code = f"import ctypes; sum(range(10**6)); print(ctypes.CDLL('{built('library')}').CountSignals())"
    assert unharmed(work, python, "-c", code, engine=engine, env=NO_PREEMPTION).stdout == "0\n"
