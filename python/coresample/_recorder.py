"""The process that records this one. Blocks that overlap share it."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import warnings
from typing import Callable, Dict, Optional

from . import _agent, _command, _numba
from ._command import Error

WARNING = "coresample: warning: "

Fetch = Callable[[], bytes]


class Recorder:
    """One that is there already: that of `coresample run`, or of a block in the process that started this one."""

    def __init__(self, agent: _agent.Agent) -> None:
        self.agent = agent
        self.pid = agent.recorder()
        self.user_pid = os.getpid()
        self.settings: Dict[str, object] = {"memory": agent.has_memory()}
        self.blocks = 0
        self.was_paused = False

    def steer(self, *words: str) -> str:
        return _command.call("ctl", str(self.pid), *words).decode("utf-8", "replace")

    def begin_block(self) -> None:
        if self.agent.begin_block() and self.blocks == 0:
            self.was_paused = True
            self.steer("start")

    def dump(self) -> bytes:
        """All that it has recorded so far."""
        with tempfile.TemporaryDirectory(prefix="coresample-") as folder:
            self.steer("dump", os.path.join(folder.replace("%", "%%"), "dump.csprof"))
            # A rank of a parallel job gets its number in the name.
            (name,) = os.listdir(folder)
            with open(os.path.join(folder, name), "rb") as file:
                return file.read()

    def so_far(self) -> Fetch:
        """The recorder of `coresample run` outlives its own child, so there the copy can wait until it is read."""
        if os.getppid() == self.pid and not isinstance(self, OwnRecorder):
            return self.dump
        recording = self.dump()
        return lambda: recording

    def finish(self) -> Fetch:
        """Leaves it as it was found."""
        if self.was_paused:
            self.steer("stop")
        return self.so_far()


class OwnRecorder(Recorder):
    """One that we start. It ends when its connection does, however this process ends, and it names no file."""

    def __init__(self, settings: Dict[str, object]) -> None:
        options = [f"--{name}" if name == "memory" else f"--{name}={value}" for name, value in settings.items()]
        command = [_command.find(), "block", "record", f"--pid={os.readlink('/proc/self')}", *options]
        self.connection, theirs = socket.socketpair()
        try:
            with theirs:
                self.connection.setblocking(True)
                theirs.setblocking(True)
                end, environment = theirs.fileno(), _command.environment()
                # It starts the recorder and exits, so that the program's own `wait` never meets that.
                subprocess.call(command, stdin=end, stdout=end, stderr=end, env=environment, start_new_session=True)
            self.join()
            self.settings = settings
        except BaseException:
            self.connection.close()
            raise

    def join(self) -> None:
        greeting = self.receive(until=b"\0\0")
        if not greeting.endswith(b"\0\0"):
            raise _command.failure(greeting)
        said, path, session = greeting.split(b"\0")[:3]
        # The loader may have complained there too.
        for line in said.decode("utf-8", "replace").splitlines():
            if line.startswith(WARNING):
                warnings.warn(line[len(WARNING) :], RuntimeWarning, stacklevel=1)
        agent = _agent.late(os.fsdecode(path))

        from . import _stand_ins

        _numba.add_lines(agent, os.fsdecode(path))
        _stand_ins.install(agent, os.fsdecode(path), session)
        try:
            agent.join(session)
        except BaseException:
            agent.leave()
            _stand_ins.remove()
            raise
        super().__init__(agent)

    def receive(self, until: Optional[bytes] = None) -> bytes:
        received = bytearray()
        for part in iter(lambda: self.connection.recv(1 << 16), b""):
            received += part
            if until and received.endswith(until):
                break
        return bytes(received)

    def finish(self) -> Fetch:
        from . import _stand_ins

        self.agent.leave()
        _agent.active = None
        _stand_ins.remove()
        with self.connection:
            self.connection.shutdown(socket.SHUT_WR)
            complaint, _, recording = self.receive().partition(b"\0")
        # The first process of a container adopts every orphan.
        if self.pid:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self.pid, 0)
        if not recording:
            raise _command.failure(complaint)
        return lambda: recording


lock = threading.RLock()
_current: Optional[Recorder] = None


def acquire(settings: Dict[str, object]) -> Recorder:
    """The recorder for a new block. Call it with the lock held."""
    global _current
    if _current is None or _current.user_pid != os.getpid():
        agent = _agent.recording()
        recorder = Recorder(agent) if agent else OwnRecorder(settings)
    else:
        recorder = _current
    unmet = [f"{name}={value!r}" for name, value in settings.items() if recorder.settings.get(name) != value]
    if unmet:
        warnings.warn(f"a recording is running, and keeps its settings: {', '.join(unmet)} is ignored", stacklevel=3)
    recorder.begin_block()
    _current, _agent.active = recorder, recorder.agent
    recorder.blocks += 1
    return recorder


def release(recorder: Recorder) -> Fetch:
    """Ends a block, and returns what gives a recording that holds it. Call it with the lock held."""
    global _current
    recorder.blocks -= 1
    if recorder.blocks == 0:
        _current = None
    if not isinstance(recorder, OwnRecorder) and not recorder.agent.recorder():
        raise Error("the recording that this block was part of has ended before it; keep that one open for longer")
    return recorder.so_far() if recorder.blocks else recorder.finish()


def _after_fork() -> None:
    global lock
    lock = threading.RLock()
    if isinstance(_current, OwnRecorder):
        _current.connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
