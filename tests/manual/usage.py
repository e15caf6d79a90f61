"""The commands and options that `--help` lists."""

import functools
import re
import subprocess

from harness import Workspace

OPTION = re.compile(r"^ {2,6}(?:(-\w)(?:, )?)?(--[\w-]+)?( <|\[=| \[<)?", re.M)


def help_of(*command):
    return subprocess.run([Workspace.tool, *command, "--help"], capture_output=True, text=True, check=True).stdout


@functools.cache
def commands():
    listing = help_of().split("Commands:\n")[1].split("\n\n")[0]
    return [name for name in re.findall(r"^  (\w+)", listing, re.M) if name != "help"]


@functools.cache
def options(command):
    """Each spelling of each option, and whether it takes a value."""
    return {name: bool(value) for *names, value in OPTION.findall(help_of(command)) for name in names if name}
