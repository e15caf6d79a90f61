"""docs/commands.md names every command and option that `--help` does, and no other."""

import re

from harness import ROOT

from . import usage
from .pages import Page

REFERENCE = Page(ROOT / "docs/commands.md")


def sections():
    """The text under each heading."""
    return dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", REFERENCE.text, re.M))


def named_options(text):
    first_cells = " ".join(re.findall(r"^\| (.*?) \| ", text, re.M))
    return set(re.findall(r"[` ](--?[a-zA-Z][\w-]*)", first_cells))


def test_every_command_has_a_section():
    assert {heading.strip("`") for heading in sections() if heading.startswith("`")} == set(usage.commands())


def test_each_section_has_the_options_of_its_command():
    texts = sections()
    for command in usage.commands():
        text = texts[f"`{command}`"]
        shared = [texts[heading] for heading in texts if f"(#{heading.lower().replace(' ', '-')})" in text]
        assert named_options("".join([text, *shared])) == set(usage.options(command)) - {"-h", "--help"}, command
