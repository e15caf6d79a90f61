"""The text that a report shows is the text that ran, or there is none and a note says why."""

import json
import os
import zipapp

import pytest
from harness import interpreter
from harness.catching_up import CATCH_UP

PRICING = """
import time
def quote():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        for i in range(50000): total = i * i % 7
"""
RAN = "for i in range(50000): total = i * i % 7"
SAME_SHAPE = PRICING.replace("i * i % 7", "i + i % 9")
MOVED = "import logging\n\nlog = logging.getLogger('pricing')\nCURRENCY = 'EUR'\n" + PRICING
CHANGED = "No text is shown for pricing.py: the file has changed since it was imported."
# A file counts as older than the process for as long as the kernel's clocks cannot tell.
PRELUDE = f"""{CATCH_UP}
import importlib, os, sys, time
time.sleep(0.05)
def deploy(text, name="pricing.py"):
    with open("new", "w") as file: file.write(text.lstrip())
    os.rename("new", name)
    importlib.invalidate_caches()
"""
CACHING = {"PYTHONDONTWRITEBYTECODE": ""}


def hottest(recording, *options):
    """The hottest line of the user's, its text, and the notes."""
    report = json.loads(recording.report("--json", "--by", "line", "--fold-libraries", "--sort", "self", *options))
    row = report["rows"][0]
    return row, row["text"] and row["text"].strip(), [note for note in report["notes"] if "text" in note]


def run(work, python, code, *flags):
    return work.record(python, *flags, work.write("main.py", PRELUDE + code), env=CACHING)


@pytest.mark.parametrize(
    ("version", "flags", "new"),
    [("3.12", [], SAME_SHAPE), ("3.12", ["-B"], MOVED), ("3.8", [], SAME_SHAPE), ("3.8", ["-B"], MOVED)],
    ids=["same shape", "moved lines", "same shape on 3.8", "moved lines on 3.8"],
)
def test_a_file_that_is_replaced_after_its_import(work, version, flags, new):
    work.write("pricing.py", PRICING)
    recording = run(work, interpreter(version), f"import pricing\ndeploy({new!r})\npricing.quote()", *flags)
    row, text, notes = hottest(recording, "--focus", "quote")
    # A sample during the import has the old text read in time.
    assert (text, notes) in [(None, [CHANGED]), (RAN, [])] and row["line"] == 5
    assert text or CHANGED in " ".join(recording.stderr.split())


def test_a_script_keeps_its_text_when_it_is_edited_while_it_runs(work, python):
    code = f"{PRICING}\ndef first():\n    quote()\nquote()\ncatch_up()\ndeploy({MOVED!r}, __file__)\nfirst()"
    _, text, notes = hottest(run(work, python, code), "--focus", "first")
    assert (text, notes) == (RAN, [])


def test_a_forked_worker_runs_what_its_parent_imported(work, python):
    work.write("pricing.py", PRICING)
    code = f"import pricing\ndeploy({SAME_SHAPE!r})\ntime.sleep(0.1)\nos.wait() if os.fork() else pricing.quote()"
    _, text, notes = hottest(run(work, python, code), "--focus", "quote")
    assert (text, notes) in [(None, [CHANGED]), (RAN, [])]


def test_a_module_that_the_program_writes_has_its_text(work, python):
    code = f"deploy({PRICING!r})\nimport pricing\npricing.quote()"
    _, text, notes = hottest(run(work, python, code, "-B"), "--focus", "quote")
    assert text == RAN and len(notes) == 1 and "pricing.py was written while the program ran" in notes[0]
    assert hottest(run(work, python, code), "--focus", "quote")[1:] == (RAN, [])


def test_a_module_that_is_reloaded_has_its_new_text(work, python):
    work.write("pricing.py", PRICING)
    code = (
        f"import pricing\npricing.quote()\ndeploy({MOVED!r})\nimportlib.reload(pricing)\ndef again(): pricing.quote()"
    )
    row, text, _ = hottest(run(work, python, f"{code}\nagain()"), "--focus", "again")
    assert (row["line"], text) == (10, RAN)


def test_a_link_that_is_moved_to_another_release(work, python):
    work.write("1/pricing.py", PRICING)
    work.write("2/pricing.py", MOVED)
    (work.folder / "current").symlink_to("1")
    code = "sys.path.append(os.getcwd() + '/current')\nimport pricing\nos.remove('current')\nos.symlink('2', 'current')"
    _, text, notes = hottest(run(work, python, f"{code}\npricing.quote()"), "--focus", "quote")
    assert text is None and "pricing.py: the code that ran was compiled from another text" in notes[0]


@pytest.mark.parametrize(("other", "expected"), [(MOVED, RAN), (SAME_SHAPE, None)], ids=["unlike", "alike"])
def test_a_relative_path_never_shows_another_folders_file(work, python, other, expected):
    work.write("job.py", other)
    work.write("batch/job.py", PRICING)
    code = "os.chdir('batch')\nexec(compile(open('job.py').read(), 'job.py', 'exec'))\nquote()\ncatch_up()"
    _, text, notes = hottest(run(work, python, code), "--focus", "quote")
    # The working directory of a process that has ended is not known.
    assert text == expected and (text or "the program has changed its folder" in notes[0])


TEMPLATE = "<h1>Prices of the day</h1>\n" * 40
RENDERING = {
    "jinja2": (
        "{% for i in range(20000) %}{% if i * i % 7 == 9 %}never{% endif %}{% endfor %}",
        "jinja2.Environment(loader=jinja2.FileSystemLoader(os.getcwd())).get_template('page.html')",
        "root",
    ),
    "mako.template": (
        "% for i in range(20000):\n<% x = i * i % 7 %>\\\n% endfor",
        "mako.template.Template(filename=os.path.abspath('page.html'))",
        "render_body",
    ),
}


@pytest.mark.parametrize("engine_name", RENDERING)
def test_generated_lines_are_not_shown_as_those_of_their_template(work, python, engine_name):
    loop, load, function = RENDERING[engine_name]
    work.write("page.html", f"{TEMPLATE}{loop}\n")
    code = f"import {engine_name}\npage = {load}\nend = time.process_time() + 0.4\n"
    recording = run(work, python, code + "while time.process_time() < end: page.render()")
    row, text, notes = hottest(recording, "--focus", f"function:{function}")
    assert text is None and "page" in notes[0] and "Prices" not in recording.stderr
    assert not (row["line"] and row["file"].endswith("page.html"))


def test_tests_that_pytest_has_rewritten_keep_their_text(work, python):
    body = "    for i in range(1_000_000): assert i * i % 7 != 9 and [i] == [i], f'{i} is odd'"
    work.write("test_it.py", f"def test_it():\n{body}\n")
    recording = work.record(
        python, "-m", "pytest", "-p", "no:cacheprovider", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    assert hottest(recording, "--focus", "function:test_it")[1:] == (body.strip(), [])


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_zip_application_runs_and_has_its_text(work, is_compressed):
    work.write("app/tool/pricing.py", PRICING)
    work.write("app/tool/__init__.py", "")
    app = work.folder / "app"
    zipapp.create_archive(app, work.folder / "tool.pyz", "/bin/false", "tool.pricing:quote", compressed=is_compressed)
    app.rename(work.folder / "gone")
    said = work.coresample("run", "-o", "out.csprof", "tool.pyz", env={"VIRTUAL_ENV": ""}).stderr
    assert "pricing.py:5" in said and "for i in range" in said


def test_a_c_file_that_was_edited_after_its_build(work, python):
    source = "void spin(void) {\n    for (volatile long i = 0; i < 300000000; i++);\n}\n"
    library = work.compile("spin.c", source)
    command = python, "-c", f"import ctypes; ctypes.CDLL({str(library)!r}).spin()"
    assert "volatile" in hottest(work.record(*command), "--focus", "function:spin")[1]
    later = library.stat().st_mtime + 1
    os.utime(work.write("spin.c", f"// One.\n// Two.\n{source}"), (later, later))
    row, text, notes = hottest(work.record(*command), "--focus", "function:spin")
    assert (row["line"], text) == (2, None) and "spin.c: the file has changed since it was compiled" in notes[0]
