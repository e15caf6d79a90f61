"""The stand-alone flame graph, in Chromium."""

import re

import pytest

from .scenes import SHOWN_NAMES


def box(page, name):
    return page.locator("#boxes svg", has_text=re.compile(f"^{re.escape(name)}[ :]")).first.locator("rect")


def share(page, name):
    return box(page, name).evaluate("it => it.getBBox().width") / box(page, "[all]").evaluate(
        "it => it.getBBox().width"
    )


@pytest.fixture
def graph(exported, page):
    page.goto(exported("mixed", "flamegraph").as_uri())
    return page


def test_widths_are_shares_and_colours_are_layers(graph):
    assert [share(graph, name) for name in ["main", "solve", "ddot"]] == pytest.approx([0.78, 0.45, 0.15], abs=1e-3)
    fills = {
        name: box(graph, name).get_attribute("fill") for name in ["main", "odd", "step", "ddot", "norm", "[kernel]"]
    }
    assert (fills["main"], fills["step"]) == (fills["odd"], fills["ddot"])
    assert len(set(fills.values())) == 4


def test_a_click_zooms_and_escape_resets(graph):
    box(graph, "solve").click()
    assert graph.text_content("#status") == "solve (main.py:20): 900 ms (45.0%)"
    assert share(graph, "step") == pytest.approx(600 / 900, abs=1e-3)
    assert not box(graph, "ddot").is_visible()
    graph.keyboard.press("Escape")
    assert share(graph, "step") == pytest.approx(0.3, abs=1e-3)


def test_search_counts_recursion_once(graph):
    graph.keyboard.type("/EVEN")
    assert graph.text_content("#status") == "Matched 35.0%"
    assert set(graph.locator(".match text").all_text_contents()) == {"even"}


def test_names_stay_text(exported, page):
    page.goto(exported("hostile", "flamegraph").as_uri())
    titles, labels = (page.locator(f"#boxes {tag}").all_text_contents() for tag in ["title", "text"])
    for name, title, label in zip(["[all]", *SHOWN_NAMES[::-1]], titles, labels, strict=True):
        assert title.startswith(name) and label and name.startswith(label.removesuffix("…"))


def test_search_finds_places_as_the_viewer_does_and_a_button_resets(graph):
    graph.fill("input", "KERNEL.c s")
    assert set(graph.locator(".match text").all_text_contents()) == {"step", "sweep"}
    box(graph, "solve").click()
    graph.click("button")
    assert graph.locator(".match").count() == 0 and box(graph, "ddot").is_visible()


def test_labels_end_in_whole_letters(exported, page):
    page.set_viewport_size({"width": 500, "height": 400})
    page.goto(exported("wide", "flamegraph").as_uri())
    overhangs = "all => all.map(it => it.lastChild.getComputedTextLength() + 5 - it.width.baseVal.value)"
    assert max(page.locator("#boxes svg:has(text:not(:empty))").evaluate_all(overhangs)) <= 0
    assert "…" in "".join(page.locator("#boxes text").all_text_contents())


def test_the_file_is_bounded_and_says_what_it_leaves_out(exported, page):
    path = exported("thicket", "flamegraph")
    assert path.stat().st_size < 12e6
    assert "92,100 frames too narrow or too deep to draw" in path.read_text()


def test_the_search_field_stays_in_view(exported, page):
    page.set_viewport_size({"width": 900, "height": 150})
    page.goto(exported("mixed", "flamegraph").as_uri())
    page.evaluate("new Promise(scrolled => { onscroll = () => setTimeout(scrolled); scrollTo(0, 100); })")
    assert page.evaluate("scrollY") == 100 and 0 < page.locator("input").bounding_box()["y"] < 30
