"""Running the agent's Numba hook in a process where the agent cannot see Numba being loaded."""

import os
import sys
from typing import Any, Callable, Dict

from ._agent import Agent

_is_done = False


class _Watcher:
    """An import hook that finds nothing. It tries the installation again at each of Numba's own imports."""

    def __init__(self, install: Callable[[], bool]) -> None:
        self.install = install

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith("numba.") and self.install():
            # The import that called us is still going through the old list.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]


def add_lines(agent: Agent, agent_path: str) -> None:
    """From now on, the functions that Numba compiles have line tables."""
    global _is_done
    if _is_done or sys.version_info < (3, 9) or os.environ.get("CORESAMPLE_NUMBA_LINES", "").startswith("0"):
        return
    _is_done = True
    names: Dict[str, Any] = {"AGENT_PATH": agent_path}
    exec(compile(agent.numba_hook(), "<coresample>", "exec"), names)
    if not names["install"]():
        sys.meta_path = [_Watcher(names["install"]), *sys.meta_path]
