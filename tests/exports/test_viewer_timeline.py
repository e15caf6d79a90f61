"""The viewer's timeline: waits, clocks, idle threads, and the lanes of threads, tasks, regions and ranks."""

import json

import pytest

from .sketch import MS
from .test_viewer import Viewer
from .tools import output_of


@pytest.fixture
def view(page, exported):
    return lambda scene, fragment="": Viewer(page, exported(scene, "html"), fragment)


def test_idle_threads_are_set_aside_and_the_clock_can_be_switched(view):
    viewer = view("waiting")
    assert (viewer.total(), viewer.hot_lines()[0], viewer.line()) == ("1.00 s", ("80.0%", "main.py:11"), 11)
    assert viewer.text(".pick") == ["MainThread 1.00 s", "Idle ×6 idle"]
    assert viewer.text("#list-remark") == ["6.00 s of idle threads set aside"]
    viewer.click("Include")
    assert viewer.total() == "7.00 s"
    viewer.click("CPU")
    assert (viewer.total(), viewer.line()) == ("200 ms", 10)
    viewer.click("Wall")
    viewer.page.locator(".hot-row", has_text="main.py:11").click()
    viewer.click("CPU")
    assert (viewer.line(), viewer.text("#chosen-absence")) == (11, ["This has no CPU time."])


@pytest.mark.parametrize(("start", "end"), [(400, 420), (50, 420), (880, 950), (50, 950)])
def test_a_range_has_its_part_of_a_wait(view, binary, recording, start, end):
    viewer = view("waiting", f"#showsIdle=1&range={start * 1000 + 100}-{end * 1000 + 100}")
    span = [f"--from={start}.1ms", f"--to={end}.1ms"]
    report = json.loads(output_of(binary, "report", recording("waiting"), "--json", *span))
    (main,) = (row["total"]["ns"] / MS for row in report["rows"] if row["function"]["name"] == "main")
    assert viewer.times()["main"][1] == round(main) == pytest.approx(end - start, abs=1)
    assert viewer.times()["blas_server"][1] == pytest.approx(6 * (end - start), rel=0.005)


def test_a_range_can_be_resized_and_moved_and_leaves_nothing_behind(view):
    viewer = view("waiting")
    for drag, milliseconds in [((0.3, 0.4), 100), ((0.4, 0.6), 300), ((0.3, 0.5), 100), ((0.55, 0.25), 100)]:
        viewer.drag_range(*drag)
        assert viewer.times()["[sleep]"][0] == pytest.approx(milliseconds, abs=4)
    viewer.click("Clear")
    assert viewer.times()["[sleep]"][0] == 800


def test_a_note_says_that_it_is_not_about_the_selected_part(view):
    viewer = view("mixed")
    assert viewer.text("#first-note") == ["A note from the recorder."]
    viewer.drag_range(0.3, 0.4)
    assert viewer.text("#first-note") == ["Whole recording: A note from the recorder."]
    viewer.click("Clear")
    assert viewer.text("#first-note") == ["A note from the recorder."]
    viewer.page.locator(".thread canvas").first.click()
    assert viewer.text("#first-note") == ["Whole recording: A note from the recorder."]


def test_a_thread_is_found_by_its_name_and_its_strip_selects_it(view):
    viewer = view("waiting")
    viewer.page.fill("#search", "blas-4")
    assert viewer.text(".pick") == ["blas-4 idle"]
    viewer.page.locator(".thread canvas").click()
    assert viewer.text("#selection") == ["blas-4"] and viewer.times()["[lock]"] == (1000, 1000)


def test_tasks_are_grouped_and_the_same_page_has_the_threads(view):
    viewer = view("service")
    assert (viewer.total(), viewer.text(".pick")) == ("3.00 s", ["Task-# ×300 3.00 s"])
    viewer.click("Lanes of Task-#")
    assert 2 < len(viewer.text(".pick")) < 50
    viewer.page.locator(".pick").nth(1).click()
    assert viewer.total() == "10.0 ms"
    viewer.click("Wall")
    assert viewer.text(".pick") == ["MainThread 100 ms"]
    viewer.click("CPU")
    assert (viewer.total(), viewer.hot_lines()) == ("40.0 ms", [("100%", "main.py:10")])


def test_the_busiest_of_many_ranks_comes_first(view):
    viewer = view("ranks")
    assert viewer.text(".pick")[0] == "Rank 150 MainThread 40.0 ms"


def test_a_region_has_a_lane_that_selects_its_time(view, binary, recording):
    viewer = view("mixed")
    report = json.loads(output_of(binary, "report", recording("mixed"), "--json", "--region", "solving"))
    viewer.page.locator(".pick", has_text="solving").click()
    assert viewer.total() == f"{report['total_ns'] / MS:.0f} ms"
    assert set(viewer.names()) == {"main", "solve", "sweep", "step", "[kernel]"}
