"""The library that takes samples inside this process."""

import os
from typing import Any, Optional

from . import _command
from ._command import SESSION_VARIABLE, Error


class Agent:
    def __init__(self, path: Optional[str]) -> None:
        """Without a path, it is the one that `coresample run` has preloaded. AttributeError says that there is none."""
        import ctypes

        # Holding the GIL keeps other threads from forking in the middle of a call. PyPy cannot.
        self.library: Any = getattr(ctypes, "PyDLL", ctypes.CDLL)(path)
        self.send_mark = self.library.coresample_mark
        self.send_mark.argtypes = [ctypes.c_char_p, ctypes.c_int, ctypes.c_int, ctypes.c_uint64]
        self.library.coresample_numba_hook.restype = ctypes.c_char_p

    def mark(self, name: str, is_end: bool, task: int = 0) -> bool:
        text = name.encode("utf-8", "backslashreplace")
        return bool(self.send_mark(text, len(text), is_end, task))

    def recorder(self) -> int:
        """The pid of the process that records this one, or 0."""
        return int(self.library.coresample_recorder())

    def begin_block(self) -> bool:
        """Raises the rate, and tells whether sampling is paused."""
        return bool(self.library.coresample_begin_block())

    def count_own_command(self, seconds: float) -> None:
        self.library.coresample_count_own_command(min(round(seconds * 1e6), 2**31 - 1))

    def has_memory(self) -> bool:
        return bool(self.library.coresample_has_memory())

    def join(self, session: bytes) -> None:
        if not self.library.coresample_join(session):
            raise Error("cannot reach the recorder's memory; check `ulimit -v`, and that /proc is mounted")

    def leave(self) -> None:
        self.library.coresample_leave()

    def vacate_signal(self) -> None:
        self.library.coresample_vacate_signal()

    def reclaim_signal(self) -> None:
        self.library.coresample_reclaim_signal()

    def numba_hook(self) -> bytes:
        return bytes(self.library.coresample_numba_hook())


_late: Optional[Agent] = None


def _preloaded() -> Optional[Agent]:
    try:
        return Agent(None)
    except (AttributeError, ImportError):
        return None


def recording() -> Optional[Agent]:
    """The agent that a recorder is listening to, if any."""
    return next((agent for agent in (active, _preloaded()) if agent and agent.recorder()), None)


def late(path: str) -> Agent:
    """The agent that joins recordings of our own making. It is loaded once, and stays."""
    global _late
    try:
        _late = _late or (_load_copy(path) if _preloaded() else Agent(path))
    except ImportError as error:
        raise Error(f"this Python has no ctypes ({error}); use `coresample run` instead") from None
    except OSError as error:
        raise Error(f"cannot load the agent ({error}); use `coresample run` instead") from None
    return _late


def _load_copy(path: str) -> Agent:
    """A preloaded agent whose recording is over cannot join another, and the loader would only hand it out again."""
    import tempfile

    with open(path, "rb") as original, tempfile.NamedTemporaryFile(dir=os.path.dirname(path)) as copy:
        copy.write(original.read())
        copy.flush()
        return Agent(copy.name)


# The one that is recording, as far as is known. Regions look at nothing else.
active: Optional[Agent] = _preloaded() if os.environ.get(SESSION_VARIABLE) else None
if active:
    _command.count_own_command = active.count_own_command
