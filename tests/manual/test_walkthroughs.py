"""Each walkthrough finds the line that it says, and its fix helps.

A walkthrough is a page with `console` and `diff` blocks. The commands of the first are run as they stand, in a copy of
the examples, and the edits of the second are made in between.
"""

import re
import shutil

import pytest
from harness import ROOT, require

from .pages import PAGES

PLACE = re.compile(r"(\w+\.(?:py|pyx|c)):(\d+)")


def edit(folder, diff):
    old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != other) for other in "+-")
    (path,) = (path for path in folder.iterdir() if is_source(path) and old in path.read_text())
    path.write_text(path.read_text().replace(old, new))


def is_source(path):
    return path.suffix in (".py", ".pyx", ".c") and (ROOT / "examples" / path.parent.name / path.name).exists()


def check_hottest_lines(shown, real, folder):
    """Each list that the page shows must start with the same line as the real one, and quote it rightly."""
    for paragraph in shown.split("\n\n"):
        if place := PLACE.search(paragraph):
            title = paragraph.partition("\n")[0] if paragraph.startswith(("Hottest", "Lines that", "Likely")) else ""
            assert title in real and PLACE.search(real, real.index(title))[0] == place[0], real
            code = (folder / place[1]).read_text().split("\n")[int(place[2]) - 1].strip()
            assert not title or code[:20] in paragraph


@pytest.mark.parametrize("page", [page for page in PAGES if page.is_walkthrough], ids=str)
def test_walkthrough(page, work):
    shutil.copytree(ROOT / "examples", work.folder / "examples", ignore=shutil.ignore_patterns("*.so", "build"))
    results, verdicts = set(), []
    for language, text in page.blocks:
        if language == "diff":
            edit(work.folder, text)
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text if language == "console" else "", re.M):
            if command.startswith("cd "):
                work.folder /= command.removeprefix("cd ")
                continue
            if "pypy3" in command:
                require("pypy3")
            done = work.run("bash", "-c", command)
            check_hottest_lines(shown, done.stdout + done.stderr, work.folder)
            if command.startswith("coresample run"):
                results.add(done.stdout)
            elif command.startswith("coresample diff"):
                verdicts.append(done.stdout)
    assert len(results) == 1, "the fix changes what the program prints"
    assert verdicts and all(re.search("(Faster|Smaller) by", verdict) for verdict in verdicts), verdicts
