"""`attach`, `stacks`, `top` and `--engine ptrace`: processes without an agent."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from harness import interpreter, require
from harness.running import Obedient

pytestmark = pytest.mark.usefixtures("perf_events")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for namespaces and a second user")

NATIVE = """
static inline __attribute__((always_inline)) double step(double x) { return 1.5 / (x + 1); }  // @step
double crunch(long n) {
    double x = n;
    while (n--) x = step(x);  // @crunch
    return x;
}
"""
CRUNCH = "def native(): ctypes.CDLL('./native.so').crunch(ctypes.c_long(50_000_000))  # @native"
MERGED = ["<module>@top", "obey@obey", "native@native", "crunch@crunch", ">step@step"]


@pytest.mark.parametrize("version", ["3.7", "3.10", "3.12", "3.14t", "3.15"])
def test_merged_stacks_of_late_libraries_new_threads_and_children(running, version):
    running.work.compile("native.c", NATIVE)
    more = f"{CRUNCH}\ndef child():\n    if not os.fork(): second(), os._exit(0)\n    os.wait()"
    target = running.obedient(more, interpreter(version), prefix=running.work.confined(interpreter(version).prefix))
    attachment = running.attach(target.pid, prefix=running.work.confined(interpreter(version).prefix))
    for code in "native()", "child()", "(lambda t: (t.start(), t.join()))(threading.Thread(target=first))":
        target.do(code)
    target.finish()
    stacks = attachment.wait()
    assert stacks.under("crunch").share(*MERGED) > 0.7, stacks
    assert stacks.under("child", "second", "burn@burn").seconds > 0.2, stacks
    assert stacks.under("first", "burn@burn").seconds > 0.2, stacks
    assert "ptrace engine" in attachment.said and "cut short" not in attachment.said


def test_several_processes_and_exec(running):
    one, other = running.obedient(), running.obedient()
    attachment = running.attach(one.pid, other.pid)
    one.do("first()")
    other.do("os.execv(sys.executable, [sys.executable, *sys.argv])")
    other.do("second()")
    attachment.detach()
    for target, function in (one, "first"), (other, "second"):
        assert running.work.stacks(attachment.path, "--process", target.pid).under(function, "burn@burn").seconds > 0.2


def test_the_duration_ends_it_and_the_process_goes_on(running):
    target = running.obedient()
    target.do("background(first, 1000)")
    assert running.attach(target.pid, "--duration", "0.5").wait().share("first", "burn") > 0.8
    assert target.do("6 * 7") == "42"


def test_kernel_time_is_counted(running):
    target = running.obedient(
        "def noise():\n    end = time.thread_time() + 0.6\n    while time.thread_time() < end: os.urandom(1 << 22)"
    )
    attachment = running.attach(target.pid)
    target.do("noise()")
    assert attachment.detach().with_state("[kernel]").seconds > 0.4


def test_numba_functions_are_named(running):
    target = running.obedient(
        "import numba\n@numba.njit\ndef kernel(n):\n"
        "    x = 1.0\n    for _ in range(n): x = 1.5 / (x + 1)\n    return x\n"
        "kernel(1)\ndef compiled(): kernel(60_000_000)  # @compiled"
    )
    attachment = running.attach(target.pid)
    target.do("compiled()")
    assert attachment.detach().share("compiled@compiled", "kernel") > 0.7


def test_a_static_interpreter_is_run_under_ptrace(work):
    source = "int Py_BytesMain(int, char **);\nint main(int count, char **words) { return Py_BytesMain(count, words); }"
    libraries = [interpreter(origin="system").static_library, "-lm", "-lexpat", "-lz"]
    static = work.compile("static.c", source, "-static", "-no-pie", *libraries, output="static-python")
    work.write("main.py", "def hot():\n    for n in range(40_000_000): n * n  # @hot\nhot()\nraise SystemExit(3)")
    recording = work.record(static, "main.py", prefix=work.confined(), status=3)
    assert "ptrace engine" in recording.stderr and recording.stacks().share("<module>", "hot@hot") > 0.7
    assert json.loads(recording.report("--json"))["runs"][0]["rate"] == 50
    assert "use --engine ptrace" in work.coresample("run", "--engine", "timer", static, status=2).stderr


@needs_root
def test_across_mount_and_pid_namespaces(running):
    work = running.work
    work.compile("native.c", NATIVE)
    (work.folder / "inside").mkdir()
    enter = "mount -t tmpfs none inside && cp native.so obedient.py inside && rm native.so && "
    enter += 'cd inside && exec "$1" obedient.py'
    contained = [
        require("unshare"),
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        enter,
        "sh",
    ]
    target = running.obedient(f"{CRUNCH}\ndef nap(): time.sleep(0.5)  # @nap", prefix=contained)
    pid = int(Path(f"/proc/{target.process.pid}/task/{target.process.pid}/children").read_text())
    attachment = running.attach(pid, "--clock", "wall")
    target.do("nap(), native()")
    stacks = attachment.detach()
    assert target.pid == 1 and stacks.under("obey@obey", "nap@nap").with_state("[sleep]").seconds > 0.3, stacks
    assert stacks.under("crunch").share(*MERGED) > 0.7, stacks
    assert "time.sleep(0.5)" in work.coresample("annotate", attachment.path).stdout


@needs_root
def test_root_follows_no_path_that_the_user_could_not_read(running):
    work = running.work
    work.write("secret.py", "first(0.2)  # top secret words\n").chmod(0o600)
    work.write("public.py", "first(0.2)  # words for all\n")
    lure = "def lure(path): exec(compile('first(0.2)', os.path.abspath(path), 'exec'))"
    target = running.obedient(lure, prefix=work.confined())
    attachment = running.attach(target.pid)
    target.do("lure('secret.py'), lure('public.py')")
    assert attachment.detach().under("<module>@=secret.py", "first").seconds > 0
    shown = work.coresample("annotate", attachment.path).stdout
    assert "words for all" in shown and "top secret" not in shown


@needs_root
def test_all_python_processes_as_they_come_and_go(running):
    """The first process of a namespace of our own starts the recorder and all that it can see."""
    more = (
        "import subprocess\n"
        "def start(*command): return subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True)\n"
        "def python(): return start(sys.executable, 'obedient.py')\n"
        "def is_traced(pid): return 'TracerPid:\\t0' not in open(f'/proc/{pid}/status').read()\n"
        "def work(process, code):\n"
        "    while not is_traced(process.pid): time.sleep(0.01)\n"
        "    process.communicate(code)\n"
        "def scene(tool):\n"
        "    early, shell = python(), start('sh', '-c', 'while :; do :; done')\n"
        "    recorder = start(tool, 'attach', '--all', '--rate', '100', '-o', 'all.csprof')\n"
        "    work(early, 'first()'), work(python(), 'second()')\n"
        "    shell_is_traced = is_traced(shell.pid)\n"
        "    recorder.terminate()\n"
        "    return recorder.wait(), shell_is_traced"
    )
    contained = [require("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    assert running.obedient(more, prefix=contained).do(f"scene({str(running.work.tool)!r})") == "(0, False)"
    stacks = running.work.stacks("all.csprof")
    assert min(stacks.under(function, "burn@burn").seconds for function in ("first", "second")) > 0.2, stacks


def denial(work, pid, prefix=()):
    done = work.run(*prefix, work.tool, "attach", "-o", "denied.csprof", pid, status=2)
    assert done.stderr.count("\n") == 1 and not (work.folder / "denied.csprof").exists()
    return done.stderr


def test_denials_name_their_cause(running):
    work, target = running.work, running.obedient()
    assert "no such process" in denial(work, 2**30)
    assert "seccomp" in denial(work, target.pid, work.confined(seccomp=True))
    attachment = running.attach(target.pid)
    assert f"process {attachment.recorder.pid} is tracing it" in denial(work, target.pid)
    hidden = running.obedient("ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)", prefix=work.confined())
    assert "non-dumpable" in denial(work, hidden.pid, work.confined())


@needs_root
def test_denials_between_users(running):
    work = running.work
    assert "another user" in denial(work, running.obedient().pid, work.confined())
    capless = [require("setpriv"), "--bounding-set", "-sys_ptrace"]
    assert "--cap-add SYS_PTRACE" in denial(work, running.obedient(prefix=work.confined()).pid, capless)


@pytest.mark.parametrize("version", ["3.8", "3.12", "3.15", "pypy3.9"])
def test_stacks_shows_every_thread(running, version):
    running.work.compile("native.c", NATIVE)
    more = (
        "ready, never = threading.Semaphore(0), threading.Lock()\nnever.acquire()\n"
        "def waiter(): ready.release(), never.acquire()  # @waiter\n"
        "def cruncher(): ready.release(), ctypes.CDLL('./native.so').crunch(ctypes.c_long(10**13))"
    )
    target = running.obedient(more, interpreter(version))
    target.do("[(background(f), ready.acquire()) for f in (waiter, waiter, waiter, cruncher)]")
    # The threads may still be on their way to where they stay.
    for _ in range(50):
        text = running.work.coresample("stacks", target.pid).stdout
        groups = text.split("\n\n")[1:]
        if text.count("[lock]") == 3 and "crunch " in text and "[i/o]" in text:
            break
    main, *_, waiters, cruncher = groups
    assert re.search(rf"Thread {target.pid} .*\[i/o\].* obey .*<module>", main, re.DOTALL), text
    assert waiters.count("[lock]") >= 2 and f"obedient.py:{running.work.markers['waiter'][1]}" in waiters, text
    assert re.search(r"running.* crunch .*native.c.* cruncher ", cruncher, re.DOTALL), text


def test_top_draws_takes_keys_and_restores_the_terminal(running):
    target = running.obedient()
    target.do("background(first, 1000)")
    keyboard, device = pty.openpty()
    modes = termios.tcgetattr(device)
    options = {"stdin": device, "stdout": device, "env": {"TERM": "xterm"}}
    top = running.start(running.work.tool, "top", "--interval", "100ms", target.pid, **options)

    def await_text(text):
        shown = b""
        while text not in shown:
            shown += os.read(keyboard, 4096)

    await_text(b"burn")
    os.write(keyboard, b"lp")
    await_text(b"for turn in")
    os.write(keyboard, b"q")
    await_text(b"\x1b[?1049l")
    assert top.wait() == 0 and termios.tcgetattr(device) == modes and target.do("6 * 7") == "42"
    assert "burn" in running.work.coresample("top", "--duration", "0.5", target.pid).stdout
    os.close(keyboard), os.close(device)


def test_job_control_under_ptrace(running):
    running.obedient().finish()
    command = [running.work.tool, "run", "-q", "--engine", "ptrace", sys.executable, "obedient.py"]
    target = Obedient(running.start(*command, process_group=0, stderr=subprocess.DEVNULL))
    os.killpg(target.process.pid, signal.SIGTSTP)
    assert os.waitid(os.P_PID, target.process.pid, os.WSTOPPED).si_status == signal.SIGTSTP
    os.killpg(target.process.pid, signal.SIGCONT)
    assert target.do("6 * 7") == "42"
    target.process.terminate()
    assert target.process.wait() == -signal.SIGTERM
