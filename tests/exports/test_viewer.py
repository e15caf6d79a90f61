"""The viewer, in Chromium."""

import json
import re

import pytest

from .scenes import MIXED_TIMES, SHOWN_NAMES
from .tools import output_of

expect = pytest.importorskip("playwright.sync_api").expect

FLAME_ROW_HEIGHT = 21


class Viewer:
    def __init__(self, page, path, fragment=""):
        self.page = page
        page.goto(path.as_uri() + fragment)
        page.locator("body[data-ready]").wait_for()

    def text(self, selector):
        """The text of each match, once the page has drawn what it was asked to."""
        self.page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        return [" ".join(text.split()) for text in self.page.locator(selector).all_inner_texts()]

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.text("#title")

    def line(self):
        """The number of the marked source line."""
        return int(self.text(".line[aria-current] .gutter > :last-child")[0])

    def total(self):
        return self.text("#headline dd")[0]

    def hot_lines(self):
        """The share and the place of each."""
        return list(zip(self.text(".hot-row .cost > :nth-child(2)"), self.text(".hot-row .path"), strict=True))

    def names(self):
        if self.text("#table:visible") == []:
            self.click("Functions")
        return self.text("#table-body .name")

    def times(self):
        """Self and total milliseconds by name."""

        def milliseconds(cell):
            found = re.search(r"([\d.]+) (m?s)$", cell)
            return round(float(found[1]) * (1000 if found[2] == "s" else 1)) if found else 0

        names = self.names()
        costs = list(map(milliseconds, self.text("#table-body .cost")))
        return dict(zip(names, zip(costs[::2], costs[1::2], strict=True), strict=True))

    def times_of(self, name):
        self.page.fill("#search", f"/^{name}$/")
        return self.times()[name]

    def flame_point(self, fraction, row):
        canvas = self.page.locator("#flame-canvas").bounding_box()
        return canvas["x"] + fraction * canvas["width"], canvas["y"] + (row + 0.5) * FLAME_ROW_HEIGHT

    def flame_box(self, fraction, row):
        """The tooltip of a box."""
        self.text("#flame")
        self.page.mouse.move(*self.flame_point(fraction, row))
        return self.text("#tooltip:visible > *")

    def flame_pixel(self, fraction, row):
        self.text("#flame")
        read = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x * canvas.width, y, 1, 1).data]"
        return tuple(self.page.locator("#flame-canvas").evaluate(read, [fraction, row * FLAME_ROW_HEIGHT + 3]))

    def drag_range(self, start, end, y=25):
        self.text("#title")
        brush = self.page.locator("#brush").bounding_box()
        self.page.mouse.move(brush["x"] + start * brush["width"], brush["y"] + y)
        self.page.mouse.down()
        self.page.mouse.move(brush["x"] + end * brush["width"], brush["y"] + y, steps=3)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.text("#title")


@pytest.fixture
def viewer(page, exported):
    return Viewer(page, exported("mixed", "html"))


def test_the_table_has_the_true_times_and_sorts(viewer):
    viewer.page.set_viewport_size({"width": 1400, "height": 1400})
    times = viewer.times()
    assert {name: times[name] for name in MIXED_TIMES} == MIXED_TIMES
    assert viewer.text("#headline dd") == ["2.00 s", "1.60 s", "1,960", "2"]
    assert viewer.names()[:3] == ["step", "even", "ddot"]
    viewer.click("Total")
    assert viewer.names()[:2] == ["main", "solve"]
    viewer.page.get_by_role("columnheader", name="Function").click()
    assert viewer.names()[-1] == "worker"
    viewer.page.get_by_role("columnheader", name="Function").click()
    assert viewer.names()[0] == "worker"


def test_shares_and_margins_are_those_of_the_report(viewer, binary, recording):
    report = json.loads(output_of(binary, "report", recording("mixed"), "--json"))
    (step,) = (row["self"] for row in report["rows"] if row["function"]["name"] == "step")
    viewer.page.fill("#search", "step")
    viewer.press("Enter")
    share, margin = map(float, re.findall(r"[\d.]+", viewer.text("#chosen-costs dd")[0])[:2])
    # The report adds like samples up as it reads them, and so sees a little less of their spread.
    assert (share, margin) == (100 * step["share"], pytest.approx(100 * step["margin"], rel=0.06))


def test_callers_and_callees_count_recursion_once_and_lead_on(viewer):
    viewer.click("Functions")
    viewer.page.locator("#table-body").get_by_text("even").click()
    assert viewer.text("#callers button") == ["main main.py:11 30.0%", "odd main.py:35 20.0%"]
    assert viewer.text("#callees button") == ["odd main.py:33 35.0%"]
    viewer.page.locator("#callees button").click()
    assert viewer.text("#chosen-name") == ["odd"]


def test_the_flame_graph_is_coloured_by_layer_and_zooms(viewer):
    main, solve, sweep, norm = (viewer.flame_pixel(*at)[:3] for at in [(0.4, 1), (0.4, 2), (0.3, 3), (0.72, 4)])
    assert main == solve
    assert len({solve, sweep, norm}) == 3
    assert viewer.flame_box(0.6, 2)[:2] == ["even", "Python · main.py:29"]
    viewer.page.mouse.dblclick(*viewer.flame_point(0.2, 3))
    assert viewer.flame_box(0.95, 4)[0] == "[kernel]"
    viewer.page.get_by_text("Reset zoom").click()
    assert viewer.flame_box(0.95, 4) == []


def test_the_flame_graph_turns_over_and_splits_by_line(viewer):
    viewer.page.get_by_role("button", name="Bottom up").click()
    assert [viewer.flame_box(0.1, row)[0] for row in [1, 2, 3, 4]] == ["step", "sweep", "solve", "main"]
    viewer.press("b", "l")
    assert [viewer.flame_box(at, 2)[1] for at in [0.3, 0.4]] == ["Python · main.py:21", "Python · main.py:22"]


def test_search_narrows_the_table_and_dims_the_rest(viewer):
    viewer.page.keyboard.type("//^(even|odd)$/")
    assert (viewer.names(), viewer.text("#matched")) == (["even", "odd"], ["35.0% match"])
    assert viewer.flame_pixel(0.4, 2)[3] < viewer.flame_pixel(0.7, 2)[3] / 2
    viewer.page.fill("#search", "/(/")
    assert viewer.text("#table-body") == ["No function matches."]
    viewer.page.fill("#search", "KERNEL.c s")
    assert viewer.names() == ["step", "sweep"]


def test_clicking_a_frame_shows_its_hottest_line_with_heat(viewer):
    viewer.page.set_viewport_size({"width": 1600, "height": 900})
    viewer.text("#flame")
    viewer.page.mouse.click(*viewer.flame_point(0.2, 2))
    assert viewer.text(".line[aria-current]") == ["35.0% 21 statement_21 = 'text' # comment"]
    assert viewer.text(".line[aria-current] + .line") == ["10.0% 10.0% 22 statement_22 = 'text' # comment bytecode"]
    assert viewer.page.get_attribute(".line[aria-current] .gutter", "title") == "native 600 ms\nkernel 100 ms"
    lines = [viewer.page.locator(".line", has_text=f"statement_{number} ") for number in [21, 22, 23]]
    assert len({line.evaluate("it => getComputedStyle(it).backgroundColor") for line in lines}) == 3


def test_a_frame_without_source_says_why_and_shows_its_call(viewer):
    viewer.page.mouse.click(*viewer.flame_point(0.85, 2))
    assert viewer.text("#source-notice") == [
        "ddot has no source, because libblas.so has no line numbers for it. "
        "To get them, install its -dbgsym or -debuginfo package. This line of worker leads to it."
    ]
    expect(viewer.page.locator(".line[aria-current]", has_text="statement_150")).to_be_in_viewport()
    viewer.page.mouse.click(*viewer.flame_point(0.7, 4))
    assert re.match(r"No source for /.*/gone.pyx: the file was not found\.", viewer.text("#source-notice")[0])
    viewer.page.fill("#search", "[kernel]")
    viewer.press("Enter")
    assert "in a system call, or in a page fault" in viewer.text("#source-notice")[0]


def test_the_timeline_filters_every_pane(viewer):
    viewer.page.mouse.click(*viewer.flame_point(0.6, 2))
    viewer.drag_range(0.6, 0.8)
    assert set(viewer.names()) == {"even", "odd", "main"}
    assert viewer.times()["even"][0] == pytest.approx(320, abs=5)
    assert viewer.flame_box(0.1, 2)[0] == "even"
    assert viewer.text(".line[aria-current]")[0].startswith("100% 31")

    viewer.page.get_by_role("button", name="Clear").click()
    viewer.page.get_by_role("button", name="loader").click()
    assert viewer.times() == {"ddot": (300, 300), "odd": (100, 100), "worker": (0, 300), "even": (0, 100)}
    viewer.page.get_by_role("button", name="MainThread").click(modifiers=["Shift"])
    assert viewer.text("#headline dd")[0] == "2.00 s"


def test_the_keyboard_reaches_everything(viewer):
    viewer.press("2", "ArrowDown")
    assert viewer.line() == 30
    viewer.press("ArrowUp", "3", "ArrowRight", "Enter")
    assert viewer.text("#chosen-name, #flame-hint") == ["Zoomed to even", "even"]
    viewer.click("Functions")
    viewer.press("Escape", "2", "Home", "ArrowDown", "ArrowDown")
    assert viewer.text("#chosen-name, #reset-zoom:visible") == ["ddot"]
    viewer.press("1", "ArrowRight", "ArrowRight", "Shift+ArrowRight")
    assert viewer.text("#selection") == ["0.080 s to 0.320 s"]
    viewer.press("Enter")
    assert viewer.text("#axis span")[0] == "0.10 s"
    viewer.press("Escape", "n")
    assert viewer.text("#notes[open] li")[0] == "A note from the recorder."
    assert viewer.text("#headline dd")[0] == "2.00 s"


def test_the_theme_follows_the_system_until_it_is_switched(viewer):
    def is_dark():
        return int(re.findall(r"\d+", viewer.page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 99

    assert not is_dark()
    viewer.page.emulate_media(color_scheme="dark")
    assert is_dark()
    viewer.press("t")
    assert not is_dark()


def test_names_and_source_stay_text(page, exported):
    viewer = Viewer(page, exported("hostile", "html"))
    assert viewer.names() == SHOWN_NAMES[::-1]
    assert viewer.text("#source code") == ["x = '</script><b>bold</b>'", "y = '\\xff \\x1b[0m'"]
    assert viewer.flame_box(0.99, 1)[0] == SHOWN_NAMES[0]
    for text in [page.title(), *viewer.text("#title, #first-note, .pick, #source-file")]:
        assert " ".join(SHOWN_NAMES) in text


def test_a_very_deep_stack_scrolls_to_its_end(page, exported):
    viewer = Viewer(page, exported("deep", "html"))
    assert viewer.times() == {"bottom": (10, 10), "ping": (0, 10), "pong": (0, 10)}
    page.locator("#flame-scroll").evaluate("it => it.scrollTop = it.scrollHeight")
    last_row = page.locator("#flame-canvas").bounding_box()["height"] / FLAME_ROW_HEIGHT - 1
    assert viewer.flame_box(0.5, last_row)[0] == "bottom"


def test_an_empty_recording_says_so(page, exported):
    viewer = Viewer(page, exported("empty", "html"))
    viewer.press("1", "ArrowRight", "2", "ArrowDown", "3", "ArrowDown", "b", "f", "m")
    assert viewer.text("#hot") == ["No samples here."]
    viewer.click("Functions")
    assert viewer.text("#table-body") == ["No samples here."]


def test_an_oversized_recording_is_thinned_and_says_so(page, exported):
    viewer = Viewer(page, exported("oversized", "html"))
    assert "were thinned to keep this page small" in viewer.text("#first-note")[0]
    times = viewer.times()
    assert (times["hot"], times["leaf"], times["main"]) == ((980, 980), (20, 20), (0, 1000))
    assert 0 < times["[thinned]"][1] < 20
