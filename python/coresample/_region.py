"""Named spans of time."""

import functools
import sys
import types
from typing import Any, Callable, List, TypeVar, cast

from . import _agent

Function = TypeVar("Function", bound=Callable[..., Any])


def _running_task() -> int:
    """The address by which the recorder finds the running asyncio task's outermost frame in a sample, or 0."""
    asyncio: Any = sys.modules.get("asyncio")
    # The module may be half imported, or that of 3.6.
    if not hasattr(asyncio, "current_task") or sys.implementation.name != "cpython":
        return 0
    loop = asyncio._get_running_loop()
    coroutine = getattr(loop and asyncio.current_task(loop), "_coro", None)
    if not isinstance(coroutine, types.CoroutineType):
        return 0
    return id(coroutine if sys.version_info >= (3, 11) else coroutine.cr_frame)


class region:
    """Names a span of time, as a `with` block or a decorator, so that `--region NAME` can choose it in any report.

    In an asyncio task it holds that task's time, and not that of the others which run while it waits.
    It does nothing while nothing is recording.
    """

    __module__ = "coresample"
    __slots__ = ("name", "_tasks")

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f'a region needs a name, as in region("solve"), not {name!r}')
        self.name = name
        # Those that are inside it, with 0 for code outside any task.
        self._tasks: List[int] = []

    def __enter__(self) -> None:
        agent = _agent.active
        if agent is not None:
            task = _running_task()
            self._tasks.append(task)
            agent.mark(self.name, False, task)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        agent = _agent.active
        if agent is not None or self._tasks:
            task = self._leave()
            if agent is not None:
                agent.mark(self.name, True, task)

    def _leave(self) -> int:
        task = _running_task()
        try:
            # An abandoned asynchronous generator is closed by another task than the one that ran it.
            task = task if task in self._tasks else self._tasks[-1]
            self._tasks.remove(task)
        except (IndexError, ValueError):
            pass
        return task

    def __call__(self, function: Function) -> Function:
        """The region lasts until a coroutine or a generator has finished."""
        import inspect

        def in_region(*arguments: Any, **options: Any) -> Any:
            with region(self.name):
                return function(*arguments, **options)

        async def coroutine_in_region(*arguments: Any, **options: Any) -> Any:
            with region(self.name):
                return await function(*arguments, **options)

        def generator_in_region(*arguments: Any, **options: Any) -> Any:
            with region(self.name):
                return (yield from function(*arguments, **options))

        if inspect.isasyncgenfunction(function):
            raise TypeError("region cannot decorate an asynchronous generator; use `with` inside it")
        wrapper: Callable[..., Any] = in_region
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine_in_region
        elif inspect.isgeneratorfunction(function):
            wrapper = generator_in_region
        return cast(Function, functools.wraps(function)(wrapper))
