"""Named spans of time."""

import functools
from typing import Any, Callable, TypeVar, cast

from . import _agent

Function = TypeVar("Function", bound=Callable[..., Any])


class region:
    """Names a span of time, as a `with` block or a decorator, so that `--region NAME` can choose it in any report.

    It does nothing while nothing is recording.
    """

    __module__ = "coresample"
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f'a region needs a name, as in region("solve"), not {name!r}')
        self.name = name

    def __enter__(self) -> None:
        agent = _agent.active
        if agent is not None:
            agent.mark(self.name, False)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        agent = _agent.active
        if agent is not None:
            agent.mark(self.name, True)

    def __call__(self, function: Function) -> Function:
        """The region lasts until a coroutine or a generator has finished."""
        import inspect

        def in_region(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        async def coroutine_in_region(*arguments: Any, **options: Any) -> Any:
            with self:
                return await function(*arguments, **options)

        def generator_in_region(*arguments: Any, **options: Any) -> Any:
            with self:
                return (yield from function(*arguments, **options))

        if inspect.isasyncgenfunction(function):
            raise TypeError("region cannot decorate an asynchronous generator; use `with` inside it")
        wrapper: Callable[..., Any] = in_region
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine_in_region
        elif inspect.isgeneratorfunction(function):
            wrapper = generator_in_region
        return cast(Function, functools.wraps(function)(wrapper))
