"""What the end-to-end tests share: the tool, interpreters, compilers and confinement."""

from .interpreters import Interpreter, find_interpreters, find_pypy, interpreter
from .stacks import Stacks
from .workspace import ROOT, Recording, Workspace, require

__all__ = [
    "ROOT",
    "Interpreter",
    "Recording",
    "Stacks",
    "Workspace",
    "find_interpreters",
    "find_pypy",
    "interpreter",
    "require",
]
