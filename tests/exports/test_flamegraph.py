"""The stand-alone flame graph, in Chromium."""

import pytest

from .scenes import SHOWN_NAMES


def box(page, name):
    return page.locator("#boxes svg", has=page.locator(f"text:text-is('{name}')")).first.locator("rect")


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
    assert page.locator("#boxes text").all_text_contents() == ["[all]", *SHOWN_NAMES[::-1]]
