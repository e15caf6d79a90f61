"""The page of `diff -o`, in Chromium."""

import subprocess

import pytest

from .scenes import SHOWN_NAMES
from .test_viewer import Viewer


@pytest.fixture
def diff(binary, recording, tmp_path):
    def run(old, new, *options):
        line = [binary, "diff", recording(old), recording(new), *options]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.fixture
def compare(diff, page, tmp_path):
    def open_page(old, new):
        done = diff(old, new, "-o", "diff.html")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return Viewer(page, tmp_path / "diff.html")

    return open_page


def test_the_flame_graph_colours_changes_and_marks_noise(compare):
    viewer = compare("before", "after")
    assert viewer.text("#verdict") == ["Slower by 510 ms (+64%)"]
    assert viewer.text(".box.grew") == ["all +510 ms", "main +510 ms", "parse +600 ms"]
    assert viewer.text(".box.shrank, .box.noise") == ["tidy −100 ms", "check ~ +10.0 ms"]
    viewer.click("New")
    assert viewer.text(".box.shrank") == []
    viewer.page.locator(".box", has_text="check").dblclick()
    viewer.text("#boxes")
    viewer.page.reload()
    viewer.page.locator("body[data-ready]").wait_for()
    assert [text.split()[0] for text in viewer.text(".box")] == ["all", "main", "check"]
    assert "<b>same</b>" in viewer.text(".line[aria-current]")[0]


def test_the_sources_stand_side_by_side_though_lines_moved_and_the_file_has_a_new_name(compare):
    viewer = compare("before", "after")
    assert viewer.text(".line[aria-current] .half") == ["200 ms 2 slow_way", "800 ms +600 ms 4 slower_way"]
    rows = viewer.text(".line")
    assert "500 ms 4 '<b>same</b>' 510 ms ~ +10.0 ms 6 '<b>same</b>'" in rows
    assert "100 ms 6 dropped −100 ms" in rows and rows[0] == "1 import os"
    viewer.page.locator(".line-row", has_text="dropped").click()
    assert viewer.text(".line[aria-current] .half.edited") == ["100 ms 6 dropped"]


def test_names_stay_text_and_nothing_changes_against_itself(compare):
    viewer = compare("hostile", "hostile")
    assert viewer.text("#verdict")[0].startswith("No clear change") and viewer.text(".box:not(.noise)") == []
    assert set(viewer.text(".box")) > {f"{name} ~ 0 s" for name in SHOWN_NAMES}


@pytest.mark.parametrize("scenes", [("empty", "mixed"), ("deep", "empty"), ("empty", "empty")])
def test_any_two_recordings_give_a_page(compare, scenes):
    assert compare(*scenes).text("#verdict") != [""]


def test_the_page_goes_with_a_check_and_needs_its_ending(diff, tmp_path):
    assert diff("before", "after", "-o", "a.html", "--fail-above", "5").returncode == 1
    refused = diff("before", "after", "-o", "a.txt")
    assert refused.returncode == 2 and "must end in .html" in refused.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.html"]
