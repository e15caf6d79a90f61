"""Programs in namespaces, in a chroot or under another user are sampled, or a note says why not."""

import os

import pytest
from harness import require
from harness.comparison import report, unharmed
from harness.losses import SPIN, notes

RATE = ["--rate", "1000"]
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
SANDBOXES = {
    "user": "unshare --user",
    "pid": "unshare -Ur --pid --fork",
    "own-proc": "unshare -Ur --pid --fork --mount-proc",
    "all": "unshare -Ur --net --ipc --uts --pid --fork --mount-proc",
    "bubblewrap": "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev",
    "no-proc": "bwrap --unshare-all --ro-bind / / --tmpfs /proc --dev /dev",
}
FAMILY = """
import subprocess, sys, threading

def in_thread(): spin()
def in_fork(): spin()
def in_program(): spin()

if sys.argv[1:]:
    sys.exit(in_program())
if os.fork() == 0:
    os._exit(in_fork() or 0)
os.wait()
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
subprocess.run([sys.executable, __file__, "child"], check=True)
print([number for number in range(3, 64) if os.path.exists(f"/proc/self/fd/{number}")])
"""


def sandbox(work, command, prefix=()):
    name, *options = command.split()
    if work.run(*prefix, require(name), *options, "true", status=None).returncode != 0:
        pytest.skip(f"needs the right to run {command}")
    return [name, *options]


@pytest.mark.parametrize("name", SANDBOXES)
def test_a_program_in_new_namespaces_is_sampled_with_its_descendants(work, python, name):
    prefix = work.confined() if name in ("user", "bubblewrap") else []
    # Too long for a socket's address, unless there is no /proc to shorten it.
    cache = {"CORESAMPLE_CACHE": str(work.folder / ("cache" * 20))} if name == "all" else {}
    command = [*sandbox(work, SANDBOXES[name], prefix), python, work.write("main.py", SPIN + FAMILY)]
    recording = work.record(*command, options=["--quiet"], prefix=prefix, env=cache)
    assert (recording.stdout, recording.stderr) == ("[]\n", "")
    stacks = recording.stacks()
    for function in "in_thread", "in_fork", "in_program":
        assert 0.2 < stacks.under(function, "spin@spin").seconds < 0.7, stacks
    assert "unsampled" not in notes(recording)
    assert not [path for path in work.folder.rglob("coresample-*") if path.is_socket()]


def test_threads_in_a_pid_namespace_get_the_full_rate(work, python, perf_events):
    command = [*sandbox(work, SANDBOXES["own-proc"]), python, "-c", SPIN + "spin(1)"]
    recording = work.record(*command, options=["--rate", "5000"])
    assert report(work, recording.path)["quality"]["achieved_rate"] > 2000


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(f"os.setuid({NOBODY})", marks=needs_root),
        pytest.param("os.chroot('empty')", marks=needs_root),
        "assert libc.unshare(NEW_USER) == 0",
        "assert libc.unshare(NEW_USER | NEW_PID | NEW_NET) == 0",
    ],
)
def test_a_child_that_is_forked_after_a_change_of_user_root_or_namespace(work, python, change):
    if "unshare" in change:
        sandbox(work, SANDBOXES["all"])
    (work.folder / "empty").mkdir()
    script = f"""
import ctypes
libc, NEW_USER, NEW_PID, NEW_NET = ctypes.CDLL(None), 0x10000000, 0x20000000, 0x40000000
def child(): spin()
def grandchild(): spin()
{change}
if os.fork() == 0:
    child()
    os._exit(os.wait()[1] if os.fork() else grandchild() or 0)
print(os.wait()[1])
"""
    recording = work.record(python, work.write("main.py", SPIN + script))
    stacks = recording.stacks()
    assert recording.stdout == "0\n"
    for function in "child", "grandchild":
        assert 0.2 < stacks.under("<module>", function, "spin@spin").seconds < 0.7, stacks


def test_a_sandbox_that_hides_the_agent_is_named(work, python):
    cache = work.folder / "cache"
    cache.mkdir()
    hiding = sandbox(work, f"{SANDBOXES['bubblewrap']} --tmpfs {cache}")
    command = [*hiding, python, "-c", SPIN + "spin(); os.system('echo done')"]
    said = notes(unharmed(work, *command, options=RATE, env={"CORESAMPLE_CACHE": str(cache)}))
    assert "mount namespace" in said and str(cache) in said


@needs_root
def test_a_program_of_another_user_is_named(work):
    command = [require("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "/bin/echo", "ran"]
    assert "echo ran unsampled: after a change of user" in notes(unharmed(work, *command))


def test_no_socket_is_made_under_a_programs_own_filter(work, python):
    """The filter kills for `socket`."""
    script = """
        import ctypes, os, struct
        steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 41), (0x06, 0, 0, 0x80000000), (0x06, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        assert ctypes.CDLL(None).prctl(22, ctypes.c_ulong(2), struct.pack("HP", 4, ctypes.addressof(code))) == 0
        os.execv("/bin/echo", ["echo", "ran"])
    """
    if "Seccomp:\t2" in open("/proc/self/status").read():
        pytest.skip("needs to run without a seccomp filter")
    command = [*sandbox(work, SANDBOXES["pid"]), python, work.write("main.py", script)]
    assert "seccomp filter" in notes(unharmed(work, *command))


@needs_root
@pytest.mark.parametrize("shell", [[], ["sh", "-c", '"$@"; true', "sh"]], ids=["program", "child"])
def test_a_file_capability_is_named(work, shell):
    source = '#include <time.h>\nint main(void) { while (clock() < 400000); return !!access("/", 0); }'
    program = work.compile("capable.c", "#include <unistd.h>\n" + source, output="capable")
    if work.run(require("setcap"), "cap_net_bind_service=+ep", program, status=None).returncode != 0:
        pytest.skip("needs a file system with extended attributes")
    recording = work.record(*shell, program, prefix=work.confined())
    assert "capable ran unsampled" in notes(recording) and "file capability" in notes(recording)
    assert "mostly waiting" not in recording.stderr and recording.stacks().with_state("[lost]").seconds > 0.3
    # Root gains nothing by it, so the loader takes the agent.
    assert work.record(*shell, program).stacks().under("main").seconds > 0.1


ASK = """
import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect("\\0" + sys.argv[1].split("=")[1])
print(len(socket.recv_fds(client, 4, 1)[1]))
"""


def test_only_what_is_being_recorded_is_handed_the_session(work, python, running):
    ask = work.write("ask.py", ASK)
    script = f'echo "$CORESAMPLE_SESSION"; {python} {ask} "$CORESAMPLE_SESSION"; read line'
    run = running.start(work.tool, "run", "-q", "--", "sh", "-c", script)
    session, handed = run.stdout.readline().strip(), run.stdout.readline()
    assert (handed, work.run(python, ask, session).stdout) == ("1\n", "0\n")
    run.communicate("\n")


@needs_root
def test_another_user_is_not_handed_the_session(work, python):
    script = ASK.replace("client = ", f"import array, os; os.setuid({NOBODY})\nclient = ")
    assert work.record("sh", "-c", f'{python} -c "$0" "$CORESAMPLE_SESSION"', script).stdout == "0\n"


def test_an_agent_takes_no_session_without_the_key(work, python):
    script = """
        import os, subprocess, sys
        _, name, key = os.environ["CORESAMPLE_SESSION"].split("=")
        for offered in int(key), int(key) ^ 1:
            variables = os.environ | {"CORESAMPLE_SESSION": f"/nowhere={name}={offered}"}
            print(subprocess.run(["grep", "-c", name, "/proc/self/maps"], env=variables, stdout=-1).stdout != b"0\\n")
    """
    assert work.record(python, work.write("main.py", script)).stdout == "True\nFalse\n"
