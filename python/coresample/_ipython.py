"""The magics for IPython and Jupyter."""

import ast
import getopt
import os
import shlex
from typing import Any, Dict, Optional, Tuple

from . import _agent, _command, _numba
from ._command import Error
from ._profile import Profile

OPTIONS = ["rate=", "clock=", "engine=", "output=", "name="]


def load(shell: Any) -> None:
    from IPython.core.error import UsageError

    def coresample(line: str, cell: Optional[str] = None) -> Any:
        """Profiles a cell or a statement, and shows the viewer; or the summary, in a terminal.

            %%coresample [--rate HZ] [--clock cpu|wall] [--engine auto|perf|timer] [-o FILE] [--name VARIABLE]
            %coresample STATEMENT

        `-o` saves the recording, and `--name` keeps the profile in a variable.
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
            profile.start()
        except (Error, getopt.GetoptError, ValueError) as error:
            raise UsageError(str(error)) from None
        try:
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(last, shell.user_global_ns, shell.user_ns)
        finally:
            # Also after an error or an interrupt, which is how a cell that takes too long ends.
            _present(shell, profile.stop(), name, output)

    shell.register_magic_function(coresample, "line_cell")
    if not _agent.recording():
        path = os.fsdecode(_command.call("block", "agent"))
        _numba.add_lines(_agent.late(path), path)


def _parse(line: str) -> Dict[str, Any]:
    pairs, rest = getopt.getopt(shlex.split(line), "o:", OPTIONS)
    if rest:
        raise Error(f"{rest[0]} is not an option; put the code on the lines below, and see %%coresample?")
    return {"output" if name == "-o" else name[2:]: value for name, value in pairs}


def _compile(shell: Any, code: str) -> Tuple[str, Any, Any]:
    """The name of its file, its statements, and the expression that gives its value."""
    source = shell.transform_cell(code)
    path = shell.compile.cache(source, shell.execution_count, raw_code=code)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=path))
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    last = ast.Expression(tree.body.pop().value) if has_value else ast.parse("None", mode="eval")
    return path, shell.compile(tree, path, "exec"), shell.compile(last, path, "eval")


def _present(shell: Any, profile: Profile, name: Optional[str], output: Optional[str]) -> None:
    from IPython.display import display

    if name:
        shell.user_ns[name] = profile
    show: Any = display
    show(profile)
    if output:
        profile.save(output)
