"""A real program's recording has the same totals in every format."""

import json
import re
import sys

import pytest
from harness import ROOT

from . import test_callgrind, test_firefox, test_pprof, test_speedscope, test_viewer
from .sketch import MS


def test_every_format_agrees_with_the_report(work, page):
    recording = work.record(sys.executable, ROOT / "examples/layers/main.py")
    report = json.loads(recording.report("--json"))
    whole = report["total_ns"] / MS
    (swing,) = (row["total"]["ns"] / MS for row in report["rows"] if row["function"]["name"] == "swing")

    def export(name):
        work.coresample("export", recording.path, "-o", name)
        return work.folder / name

    found = {}
    totals = test_callgrind.by_function(export("a.callgrind"), "--inclusive=yes")
    found["callgrind"] = totals["[all]"], totals["swing"]
    times = test_pprof.top(export("a.pprof"))
    found["pprof"] = sum(own for own, _ in times.values()), times["swing"][1]
    samples = [sample for thread in test_speedscope.read(export("a.speedscope.json")) for sample in thread]
    found["speedscope"] = sum(ms for _, ms in samples), sum(ms for stack, ms in samples if "swing" in stack)
    with test_firefox.session(export("a.firefox.json")) as ask:
        threads = [thread["threadHandle"] for thread in ask("thread", "list")["threads"]]
        functions = [function for thread in threads for function in test_firefox.functions(ask, thread)]
    (in_swing,) = (function["totalSamples"] for function in functions if function["name"] == "swing")
    found["firefox"] = sum(function["selfSamples"] for function in functions), in_swing
    page.goto(export("a.svg").as_uri())
    boxes = dict(
        page.locator("#boxes svg").evaluate_all("all => all.map(it => [it.firstChild.textContent, it.dataset.ns])")
    )
    boxes = {re.split(r" \(|: ", title)[0]: ns for title, ns in boxes.items()}
    found["flamegraph"] = int(boxes["[all]"]) / MS, int(boxes["swing"]) / MS
    # pprof prints hundredths of a millisecond for each function, and the viewer three digits.
    assert found == dict.fromkeys(found, pytest.approx((whole, swing), abs=0.005 * len(times)))
    assert test_viewer.Viewer(page, export("a.html")).times_of("swing")[1] == pytest.approx(swing, rel=0.006)


def test_the_viewer_says_why_a_line_is_slow(work, page):
    program = """
        import time
        def search(words):
            while time.process_time() < 0.4:
                "absent" in words
        search([str(number) for number in range(50000)])
    """
    recording = work.record(sys.executable, work.write("main.py", program))
    work.coresample("export", recording.path, "-o", "a.html", "--python-only")
    viewer = test_viewer.Viewer(page, work.folder / "a.html")
    assert "linear search" in viewer.text("#chosen-causes")[0]
    (line,) = (line for line in viewer.text("#source .line") if "linear search" in line)
    assert '"absent" in words' in line


def test_a_run_with_pandas_and_numba_gives_a_small_page_with_the_lines_of_the_report(work, page):
    program = """
        import numba, pandas
        frame = pandas.DataFrame({"a": range(20_000)})
        frame.apply(lambda row: row.a * 2, axis=1)
        numba.njit(lambda values: values.sum())(frame.a.to_numpy())
    """
    recording = work.record(sys.executable, work.write("main.py", program))
    work.coresample("export", recording.path, "-o", "a.html")
    assert (work.folder / "a.html").stat().st_size < 2e6
    rows = json.loads(recording.report("--json", "--by", "line", "--fold-libraries"))["rows"]
    hottest = next(row for row in rows if (row["file"] or "").endswith("main.py"))
    share, place = test_viewer.Viewer(page, work.folder / "a.html").hot_lines()[0]
    assert place == f"main.py:{hottest['line']}"
    assert float(share.removesuffix("%")) == pytest.approx(100 * hottest["self"]["share"], abs=1)
