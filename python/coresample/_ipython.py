"""The magics for IPython and Jupyter."""

import ast
import getopt
import inspect
import os
import re
import shlex
from typing import Any, Callable, Dict, List, Optional, Tuple

from . import _agent, _command, _numba
from ._command import Error
from ._profile import Profile

OPTIONS = ["rate=", "clock=", "engine=", "memory", "output=", "name="]
# What IPython makes of a magic that stands alone on its line.
CALL = re.compile(r"get_ipython\(\)\.run_(?:cell|line)_magic\('coresample', (.*)\)$")


def load(shell: Any) -> None:
    from IPython.core.error import UsageError

    def coresample(line: str, cell: Optional[str] = None) -> Any:
        """Profiles a cell or a statement, and shows the viewer; or the summary, in a terminal.

            %%coresample [--rate HZ] [--clock cpu|wall|async] [--engine auto|perf|timer] [--memory]
                         [-o FILE] [--name VARIABLE]
            %coresample STATEMENT

        `-o` saves the recording, and `--name` keeps the profile in a variable. The code may use top-level `await`.
        """
        try:
            options = {} if cell is None else _parse(line)
            output, name = options.pop("output", None), options.pop("name", None)
            # The first line stays, so that the others have the numbers that the editor shows.
            code = line if cell is None else f"# %%coresample {line}".rstrip() + f"\n{cell}"
            if not (line if cell is None else cell).strip():
                raise Error("there is nothing to profile; give a statement, or use %%coresample above a cell's code")
            path, statements, last = _compile(shell, code)
            profile = Profile(**options)
            profile._cut_options = [f"--root={path}", "--title=Cell"]
        except (Error, getopt.GetoptError, ValueError) as error:
            raise UsageError(str(error)) from None

        def start() -> None:
            try:
                profile.start()
            except Error as error:
                raise UsageError(str(error)) from None

        def present() -> None:
            _present(shell, profile.stop(), name, output)

        run = _run_awaiting if _awaits(statements) or _awaits(last) else _run
        return run(shell, statements, last, start, present)

    def await_magics(lines: List[str]) -> List[str]:
        """A magic cannot await, so it returns a coroutine, and the cell that calls it does."""
        return [f"await {line}" if _calls_awaiting_code(shell, line) else line for line in lines]

    shell.register_magic_function(coresample, "line_cell")
    shell.input_transformers_post.append(await_magics)
    if not _agent.recording():
        path = os.fsdecode(_command.call("block", "agent"))
        _numba.add_lines(_agent.late(path), path)


def _run(shell: Any, statements: Any, last: Any, start: Callable[[], None], present: Callable[[], None]) -> Any:
    start()
    try:
        exec(statements, shell.user_global_ns, shell.user_ns)
        return eval(last, shell.user_global_ns, shell.user_ns)
    finally:
        # Also after an error or an interrupt, which is how a cell that takes too long ends.
        present()


async def _run_awaiting(
    shell: Any, statements: Any, last: Any, start: Callable[[], None], present: Callable[[], None]
) -> Any:
    start()
    try:
        for code in statements, last:
            value = eval(code, shell.user_global_ns, shell.user_ns)
            if _awaits(code):
                value = await value
        return value
    finally:
        present()


def _awaits(code: Any) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


def _await_flag(shell: Any) -> int:
    return getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0) if getattr(shell, "autoawait", False) else 0


def _calls_awaiting_code(shell: Any, line: str) -> bool:
    call = CALL.match(line)
    if call is None:
        return False
    try:
        source = shell.transform_cell(ast.literal_eval(f"[{call.group(1)}]")[-1])
        return _awaits(compile(source, "<cell>", "exec", _await_flag(shell), dont_inherit=True))
    except (SyntaxError, ValueError):
        # The magic itself will say what is wrong.
        return False


def _parse(line: str) -> Dict[str, Any]:
    pairs, rest = getopt.getopt(shlex.split(line), "o:", OPTIONS)
    if rest:
        raise Error(f"{rest[0]} is not an option; put the code on the lines below, and see %%coresample?")
    return {"output" if name == "-o" else name[2:]: name == "--memory" or value for name, value in pairs}


def _compile(shell: Any, code: str) -> Tuple[str, Any, Any]:
    """The name of its file, its statements, and the expression that gives its value."""
    source = shell.transform_cell(code)
    # Whether `execution_count` has moved on to the next cell by now depends on IPython's version.
    number = len(shell.history_manager.input_hist_raw) - 1
    path = shell.compile.cache(source, number, raw_code=code)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=path))
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    last = ast.Expression(tree.body.pop().value) if has_value else ast.parse("None", mode="eval")
    flags = shell.compile.flags | _await_flag(shell)
    return path, compile(tree, path, "exec", flags, True), compile(last, path, "eval", flags, True)


def _present(shell: Any, profile: Profile, name: Optional[str], output: Optional[str]) -> None:
    from IPython.display import display

    if name:
        shell.user_ns[name] = profile
    show: Any = display
    show(profile)
    if output:
        profile.save(output)
