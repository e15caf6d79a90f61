"""The `coresample` commands that the manual shows, in code blocks and in the text.

Each must use a command and options that exist. It is also run, with stand-ins for the scripts and recordings that it
names, unless it needs something that the page does not supply: a placeholder in capitals, a variable, a path outside
the folder, a running process, or another program such as `srun`. Walkthroughs are run by test_walkthroughs.py.
"""

import re
import shlex
import shutil

import pytest
from harness import ROOT, Workspace, require

from . import usage
from .pages import PAGES

ABOUT_RUNNING_PROCESSES = {"attach", "ctl", "stacks", "top"}
NEEDS_MORE = re.compile(r"\b[A-Z]{3,}\b|\$|\.\.\.|…|\\\||[ =][~/]|\[-| \(")
STAND_IN = "block = bytes(9_000_000)\nsum(range(2_000_000))\n"


def shown_lines(page):
    skipped = {"python", "diff"} | ({"console"} if page.is_walkthrough else set())
    texts = [text.replace("\\\n", "") for language, text in page.blocks if language not in skipped]
    texts += [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", page.prose)]
    lines = (line.removeprefix("$ ").partition(" #")[0].strip() for text in texts for line in text.split("\n"))
    return sorted(set(lines))


def own_words(text):
    """The words up to the end of the command, as the shell splits them."""
    return shlex.split(re.split(r" (?:\|\|?|&&?|2?>)(?: |$)|;$", text)[0])


def check_options(command, words):
    """Returns the program that `run` is given, if any."""
    known, words = usage.options(command), iter(words)
    for word in words:
        option = re.match(r"[\[(]?(--?[a-zA-Z][\w-]*)(=)?", word)
        if command == "run" and (not option or option[1] in ("-m", "-c")):
            return [word, *words]
        if option:
            assert option[1] in known, f"coresample {command} has no {option[1]}"
            if known[option[1]] and not option[2]:
                next(words, None)
    return []


def runs_a_script(program):
    words = program[1:] if program[:1] == ["--"] else program
    if words[:1] == ["pypy3"]:
        require("pypy3")
    words = words[1:] if words[:1] in (["python"], ["pypy3"]) else words
    return bool(words) and (words[0].endswith(".py") or words[0] == "-c")


def supply_files(work, words, recording):
    for word in words:
        word += "rank.csprof" if word.endswith("/") else ""
        path = work.folder / word
        if word.endswith(".py") and not path.exists():
            work.write(word, STAND_IN)
        elif word.endswith(".csprof"):
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(recording, path)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("stand-in"))
    return work.record("python", work.write("script.py", STAND_IN), options=["--memory"]).path


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_commands_work(page, work, recording):
    shutil.copytree(ROOT / "examples", work.folder / "examples")
    for line in shown_lines(page):
        found = re.search(r"(?:^|[ (])coresample ([a-z]+)\b(.*)", line)
        if not found or (found.start() > 0 and found[1] not in usage.commands()):
            continue
        command, words = found[1], own_words(found[2])
        assert command in usage.commands(), f"there is no coresample {command}"
        program = check_options(command, words)
        is_complete = found.start() == 0 and not NEEDS_MORE.search(line)
        if is_complete and command not in ABOUT_RUNNING_PROCESSES and (command != "run" or runs_a_script(program)):
            supply_files(work, ["newest.csprof", *words], recording)
            done = work.coresample(command, *words, env={"BROWSER": "true", "TMPDIR": str(work.folder)}, status=None)
            # The stand-in does not have the function or thread that a filter asks for.
            is_unmatched = done.stderr.startswith("coresample: no sample")
            is_only_mentioned = f"`{line}`" in page.prose and "required arguments" in done.stderr
            assert done.returncode == 0 or is_unmatched or is_only_mentioned, f"{line}\n{done.stderr}"
