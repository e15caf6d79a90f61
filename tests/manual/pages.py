"""The manual's pages, taken apart into prose and blocks of code."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<fenced>(?s:.*?))^```$|(?<=\n\n)(?P<indented>(?:    .*\n)+)", re.M)


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return str(self.path.relative_to(ROOT))

    @property
    def text(self):
        return self.path.read_text(encoding="utf-8")

    @property
    def prose(self):
        return BLOCK.sub("", self.text)

    @property
    def blocks(self):
        """Each as its language, which may be empty, and its text."""
        return [
            (found["language"] or "", found["fenced"] or textwrap.dedent(found["indented"] or ""))
            for found in BLOCK.finditer(self.text)
        ]

    @property
    def is_walkthrough(self):
        return {"console", "diff"} <= {language for language, _ in self.blocks}


PAGES = [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]]
