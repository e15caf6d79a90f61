"""A block of the program, and its recording."""

import itertools
import os
import sys
from typing import TYPE_CHECKING, Any, Callable, Dict, Iterator, List, Optional, Union

from . import _command
from ._command import Error

if TYPE_CHECKING:
    from typing import Literal

    from ._recorder import Recorder

    Clock = Literal["cpu", "wall", "async"]
    Rate = Union[int, Literal["auto"]]
    Engine = Literal["auto", "perf", "timer"]

Path = Union[str, "os.PathLike[str]"]

VIEWER_HEIGHT = 760

_numbers = itertools.count(1)
_started: List["Profile"] = []


class Profile:
    """The recording of one block. Printing it gives the summary, and a notebook shows it in the viewer."""

    __module__ = "coresample"

    def __init__(
        self,
        *,
        rate: "Optional[Rate]" = None,
        clock: "Optional[Clock]" = None,
        engine: "Optional[Engine]" = None,
        memory: bool = False,
    ) -> None:
        given = {"rate": rate, "clock": clock, "engine": engine, "memory": bool(memory) or None}
        self._settings: Dict[str, object] = {name: value for name, value in given.items() if value is not None}
        self._recorder: Optional[Recorder] = None
        self._recording: Optional[bytes] = None
        # Gives the recording, if that has been put off.
        self._cut: Optional[Callable[[], bytes]] = None
        self._name = ""
        self._is_alone = False
        self._children_seconds = 0.0
        # For `coresample block cut`.
        self._cut_options: List[str] = []

    def start(self) -> "Profile":
        """Starts sampling every thread. A profile records only once."""
        from . import _recorder

        with _recorder.lock:
            if self._name:
                raise Error("this profile has been started before; make a new one with coresample.profile()")
            self._recorder = recorder = _recorder.acquire(self._settings)
            self._name = f"profile {os.getpid()}.{next(_numbers)}"
            self._is_alone = isinstance(recorder, _recorder.OwnRecorder) and recorder.blocks == 1
            self._children_seconds = _command.children_seconds()
            recorder.agent.mark(self._name, False)
        return self

    def stop(self) -> "Profile":
        """Stops sampling."""
        from . import _recorder

        with _recorder.lock:
            recorder, self._recorder = self._recorder, None
            if recorder is None:
                raise Error("this profile is not running; call start() first")
            if recorder.user_pid != os.getpid():
                # A forked child has left the block, which goes on in its parent.
                return self
            recorder.agent.mark(self._name, True)
            options = ["--whole"] if self._is_alone and recorder.blocks == 1 else []
            if isinstance(recorder, _recorder.OwnRecorder):
                seconds = max(_command.children_seconds() - self._children_seconds, 0)
                options.append(f"--late-children={round(seconds * 1e9)}")
            fetch = _recorder.release(recorder)
        sources, options = list(_sources_in_memory()), [*options, *self._cut_options, *_cells()]

        def cut() -> bytes:
            given = b"".join(len(part).to_bytes(8, "little") + part for part in [fetch(), *sources])
            return _command.call("block", "cut", self._name, *options, given=given)

        if fetch == recorder.dump:
            self._cut = cut
        else:
            self._recording = cut()
        return self

    def __enter__(self) -> "Profile":
        return self if self._recorder else self.start()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._recorder:
            self.stop()

    def summary(self) -> str:
        """Where the time went, on one screen."""
        return self._text("block", "summary")

    def report(self, *options: str) -> str:
        """The output of `coresample report`, as in `report("--by", "line", "--region", "solve")`."""
        return self._text("report", "/dev/stdin", *options)

    def annotate(self, *options: str) -> str:
        """The output of `coresample annotate`: source files, with the time of each line."""
        return self._text("annotate", "/dev/stdin", *options)

    def export(self, path: Path, *options: str, format: Optional[str] = None) -> None:
        """Writes a flame graph, the viewer or another tool's file. Without `format`, the ending of `path` decides."""
        chosen = [f"--format={format}"] if format else []
        self._text("export", "/dev/stdin", f"--output={os.path.abspath(path)}", *chosen, *options)

    def save(self, path: Path) -> None:
        """Writes the recording, for any `coresample` command to read. It holds source code, so only you can."""
        import tempfile

        recording, path = self._recorded(), os.path.abspath(path)
        if path.endswith(".py") or (os.path.exists(path) and not os.path.isfile(path)):
            raise Error(f"will not replace {path} with a recording; choose a name that ends in .csprof")
        try:
            with tempfile.TemporaryDirectory(prefix=".coresample-", dir=os.path.dirname(path)) as folder:
                descriptor, draft = tempfile.mkstemp(dir=folder)
                with open(descriptor, "wb") as file:
                    file.write(recording)
                os.replace(draft, path)
        except OSError as error:
            raise Error(f"cannot write {path}: {error.strerror}; choose another place") from None

    def __str__(self) -> str:
        return self.summary() if self._recording or self._cut else repr(self)

    def __repr__(self) -> str:
        state = "running" if self._recorder else "not started" if not self._name else "stopped"
        return f"<coresample.Profile: {state}>"

    def __getstate__(self) -> Dict[str, Any]:
        if self._cut:
            self._recorded()
        return self.__dict__

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> Optional[str]:
        if not (self._recording or self._cut):
            return None
        page = self._text("export", "/dev/stdin", "--format=html").replace("&", "&amp;").replace('"', "&quot;")
        box = f"height: {VIEWER_HEIGHT}px; resize: vertical; overflow: hidden"
        frame = 'title="Profile" sandbox="allow-scripts" style="width: 100%; height: 100%; border: 0"'
        return f'<div style="{box}"><iframe {frame} srcdoc="{page}"></iframe></div>'

    def _recorded(self) -> bytes:
        if self._cut:
            self._recording, self._cut = self._cut(), None
        if self._recording is not None:
            return self._recording
        if self._recorder:
            raise Error("this profile is still running; read it after the `with` block, or after stop()")
        if self._name:
            raise Error("this profile has no recording: stopping it failed, or it belongs to the parent process")
        raise Error("this profile has not been started; use it in a `with` statement, or call start()")

    def _text(self, *arguments: str) -> str:
        return _command.call(*arguments, given=self._recorded()).decode("utf-8", "replace").rstrip("\n")


def _cells() -> List[str]:
    """The options that give each cell of a notebook its number."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    numbers = getattr(getattr(shell, "compile", None), "_filename_map", {})
    return [f"--cell={path}={number}" for path, number in numbers.items() if not path.startswith("<")]


def _sources_in_memory() -> Iterator[bytes]:
    """Names and texts by turns, of code that is on no disk: a notebook's cells, or what was typed at the prompt."""
    cache = getattr(sys.modules.get("linecache"), "cache", {})
    for name, entry in cache.copy().items():
        if len(entry) == 4 and entry[1] is None and isinstance(name, str):
            yield name.encode("utf-8", "backslashreplace")
            yield "".join(entry[2]).encode("utf-8", "backslashreplace")


def profile(
    *,
    rate: "Optional[Rate]" = None,
    clock: "Optional[Clock]" = None,
    engine: "Optional[Engine]" = None,
    memory: bool = False,
) -> Profile:
    """A profile for a `with` statement. The settings are those of `coresample run`."""
    return Profile(rate=rate, clock=clock, engine=engine, memory=memory)


def start(
    *,
    rate: "Optional[Rate]" = None,
    clock: "Optional[Clock]" = None,
    engine: "Optional[Engine]" = None,
    memory: bool = False,
) -> Profile:
    """Starts a profile, which `stop()` ends."""
    _started.append(Profile(rate=rate, clock=clock, engine=engine, memory=memory).start())
    return _started[-1]


def stop() -> Profile:
    """Ends the latest profile that `start()` began and that is still running, and returns it."""
    while _started:
        latest = _started.pop()
        if latest._recorder:
            return latest.stop()
    raise Error("nothing is running; call coresample.start() first")
