"""What the hooks of a preloaded agent would do, done in Python for as long as a recording of our own lasts."""

import ctypes
import functools
import itertools
import os
import signal
import sys
import warnings
from typing import Any, Callable, List, Optional, Sequence

from ._agent import Agent
from ._command import SESSION_VARIABLE

# Where `_posixsubprocess.fork_exec` takes these.
EXECUTABLES, ENVIRONMENT = 1, 5
USER = 19 if sys.version_info >= (3, 11) else 18

_undo: List[Callable[[], None]] = []


def install(agent: Agent, agent_path: str, session: bytes) -> None:
    remove()

    def can_join(executables: Sequence[bytes]) -> bool:
        return bool(agent.recorder()) and _is_this_python(executables) and os.path.exists(agent_path)

    def with_agent(given: Optional[Sequence[bytes]]) -> List[bytes]:
        return _with_agent(given, os.fsencode(agent_path), session, leads=agent.has_memory())

    def fork_exec(original: Any, *given: Any) -> Any:
        """`subprocess`, `multiprocessing` and loky start programs through this, or through the next."""
        arguments = list(given)
        keeps_user = len(given) <= USER or given[USER] is None
        if keeps_user and can_join(given[EXECUTABLES]):
            arguments[ENVIRONMENT] = with_agent(given[ENVIRONMENT])
        return original(*arguments)

    def posix_spawn(original: Any, path: Any, words: Any, variables: Any, **options: Any) -> Any:
        if can_join([os.fsencode(path)]):
            given = variables and [os.fsencode(name) + b"=" + os.fsencode(value) for name, value in variables.items()]
            entries = with_agent(None if variables is None else given)
            variables = dict(entry.partition(b"=")[::2] for entry in entries)
        return original(path, words, variables, **options)

    def set_handler(original: Any, number: Any, handler: Any) -> Any:
        if number != signal.SIGURG:
            return original(number, handler)
        if callable(handler):
            agent.vacate_signal()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        try:
            return original(number, handler)
        finally:
            agent.reclaim_signal()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    _replace("_posixsubprocess", "fork_exec", fork_exec)
    _replace("subprocess", "_fork_exec", fork_exec)
    _replace("os", "posix_spawn", posix_spawn)
    _replace("_signal", "signal", set_handler)
    if sys.version_info >= (3, 12):
        _hide_fork_warning()


def remove() -> None:
    while _undo:
        _undo.pop()()


def _replace(module: str, name: str, stand_in: Callable[..., Any]) -> None:
    names = vars(__import__(module))
    if name in names:
        original = names[name]
        ours = names[name] = functools.partial(stand_in, original)
        _undo.append(lambda: names.update({name: original}) if names[name] is ours else None)


def _hide_fork_warning() -> None:
    """The agent's own thread would set it off in a program that has no other."""
    warnings.filterwarnings("ignore", r"This process \(pid=\d+\) is multi-threaded", DeprecationWarning)
    filters: Any = warnings.filters
    ours = filters[0]
    _undo.append(lambda: filters.remove(ours) if ours in filters else None)


def _is_this_python(candidates: Sequence[bytes]) -> bool:
    """Only that is sure to be able to load the agent."""
    try:
        found = next(path for path in candidates if not os.path.isabs(path) or os.path.exists(path))
        return os.path.isabs(found) and os.path.samefile(found, "/proc/self/exe")
    except (OSError, StopIteration):
        return False


def _with_agent(given: Optional[Sequence[bytes]], agent_path: bytes, session: bytes, leads: bool) -> List[bytes]:
    """An agent that samples allocations leads the preloads, since one of them may be an allocator."""
    if given is None:
        # Unlike `os.environ`, this has what native code has set.
        environ = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
        given = list(itertools.takewhile(bool, (environ[index] for index in itertools.count()))) if environ else []
    variables = dict(entry.partition(b"=")[::2] for entry in given)
    if variables.get(SESSION_VARIABLE.encode()) == b"":
        return list(given)
    preloads = variables.get(b"LD_PRELOAD", b"").replace(b":", b" ").split()
    others = [path for path in preloads if not os.path.basename(path).startswith(b"libcoresample-")]
    preloads = [agent_path, *others] if leads else [*others, agent_path]
    variables.update({b"LD_PRELOAD": b":".join(preloads), SESSION_VARIABLE.encode(): session})
    return [name + b"=" + value for name, value in variables.items()]
