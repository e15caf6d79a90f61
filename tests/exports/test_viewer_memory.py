"""Memory in the viewer, from real recordings."""

import json
import re
import sys

import pytest

from .test_viewer import Viewer

PROGRAM = """
    import time
    def spin():
        end = time.process_time() + 0.15
        while time.process_time() < end: pass
    spin()
    passing = b"x" * 200_000_000
    spin()
    del passing
    kept = [bytes(1000) for _ in range(30_000)]
    spin()
"""
UNITS = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}


def amount(text):
    """The bytes in a text such as `120 MB ±14`, and their margin if it has one."""
    figure, unit, margin = re.search(r"([\d.]+) ([kMG]?B)(?: ±([\d.]+))?", text).groups()
    return float(figure) * UNITS[unit], margin and float(margin) * UNITS[unit]


def view(work, page, *options):
    recording = work.record(sys.executable, work.write("main.py", PROGRAM), options=options)
    work.coresample("export", recording.path, "-o", "a.html")
    return recording, Viewer(page, work.folder / "a.html")


def curve(viewer):
    """For each column of the curve, the share of its height that is painted."""
    read = """canvas => {
        const { width, height, data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const columns = new Array(width).fill(0);
        for (let pixel = 0; pixel < width * height; pixel++) columns[pixel % width] += data[4 * pixel + 3] > 0;
        return columns.map(painted => painted / height);
    }"""
    viewer.text("#memory")
    return viewer.page.locator("#memory-canvas").evaluate(read)


def test_every_run_draws_its_resident_memory(work, page):
    _, viewer = view(work, page)
    assert 200e6 < amount(viewer.text("#memory-peak")[0])[0] < 300e6
    heights = curve(viewer)
    assert max(heights) > 0.8 and 0 < min(filter(None, heights)) < 0.3
    assert viewer.text("#metrics:visible") == []


def test_each_metric_has_the_amount_and_the_margin_of_the_report(work, page):
    recording, viewer = view(work, page, "--memory")
    for metric in ["peak", "allocated", "retained", "resident"]:
        page.get_by_role("button", name=metric.title(), exact=True).click()
        headline = recording.report("--metric", metric).splitlines()[0]
        (shown, margin), (_, reported_margin) = amount(viewer.text("#headline dd")[0]), amount(headline)
        report = json.loads(recording.report("--json", "--metric", metric))
        assert shown == pytest.approx(report["total_bytes"], rel=0.006)
        assert margin == (None if metric == "resident" else pytest.approx(reported_margin, rel=0.2, abs=0.02 * shown))
    viewer.press("m")
    assert viewer.text("#headline dt")[0] == "CPU time"

    # A range of the curve up to the peak shows the line that allocated it.
    heights = curve(viewer)
    high = [column / len(heights) for column, height in enumerate(heights) if height > 0.5]
    viewer.drag_range(0.001, high[-1])
    assert viewer.text("#headline dt")[0] == "Allocations"
    assert viewer.text(".hot-row code")[0] == 'passing = b"x" * 200_000_000'
    assert amount(viewer.text("#heap-peak")[0])[0] == pytest.approx(200e6, rel=0.1)
