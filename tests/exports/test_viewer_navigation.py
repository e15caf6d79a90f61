"""Finding the way in the viewer: its first screen, paths, folding, search and the address."""

import pytest

from .test_viewer import Viewer, expect


@pytest.fixture
def view(page, exported):
    return lambda scene, fragment="": Viewer(page, exported(scene, "html"), fragment)


def choose(viewer, query):
    viewer.page.fill("#search", query)
    viewer.press("Enter")


def test_it_opens_on_the_hottest_lines_and_each_leads_on(view):
    viewer = view("mixed")
    python = [("35.0%", "main.py:21"), ("20.0%", "main.py:30"), ("15.0%", "main.py:150")]
    assert viewer.hot_lines()[:3] == python and ("30.0%", "kernel.c:3") in viewer.hot_lines()
    assert (viewer.text("#chosen-name"), viewer.line()) == (["solve"], 21)
    assert viewer.text("#chosen-split .part") == ["native 600 ms", "kernel 100 ms"]
    viewer.page.locator(".hot-row", has_text="main.py:150").dblclick()
    assert viewer.line() == 150
    assert [viewer.flame_box(0.05, row)[0] for row in [1, 2]] == ["worker", "ddot"]


def test_a_caller_opens_at_the_call_and_the_walk_keeps_to_its_path(view):
    viewer = view("mixed")
    choose(viewer, "norm")
    walked = []
    for _ in range(3):
        assert len(viewer.text("#callers button")) == 1
        viewer.page.click("#callers button")
        walked.append((viewer.line(), viewer.text("#chosen-costs b")[1]))
    # Each of these functions has a hotter line, and `even` has another caller.
    assert walked == [(36, "10.0%"), (31, "10.0%"), (11, "10.0%")]
    assert viewer.text("#steps button") == ["main:11", "even:31", "odd:36", "norm"]
    viewer.page.click("#callees button")
    assert viewer.line() == 31
    viewer.click("All of this function: 35.0%")
    assert len(viewer.text("#callers button")) == 2


def test_a_long_list_of_callers_opens(view):
    viewer = view("wide")
    choose(viewer, "shared")
    viewer.click("and 450 more")
    assert len(viewer.text("#callers button")) == 500


def test_libraries_are_folded_until_they_are_asked_for(view):
    viewer = view("libraries")
    assert [viewer.flame_box(0.1, row)[0] for row in [1, 2, 3]] == ["main", "apply", "callback"]
    assert viewer.times() == {"apply": (600, 900), "callback": (300, 300), "main": (100, 1000)}
    viewer.page.mouse.dblclick(*viewer.flame_point(0.1, 2))
    assert viewer.text("#flame-hint") == ["Zoomed to apply"]
    assert [viewer.flame_box(0.1, row)[0] for row in range(1, 6)] == ["launch", "main", "apply", "dispatch", "convert"]
    viewer.press("f")
    assert viewer.text("#flame-hint, #chosen-name") == ["Zoomed to apply", "apply"]

    viewer.page.fill("#search", "tables.convert")
    assert viewer.text("#matched, #list-remark") == ["60.0% match", "1 more function inside libraries"]
    viewer.press("Enter")
    expect(viewer.page.locator("#chosen-name")).to_have_text("convert")
    assert viewer.line() == 20_001


def test_a_page_has_only_excerpts_of_a_library(view, exported):
    assert exported("libraries", "html").stat().st_size < 300_000
    viewer = view("libraries")
    choose(viewer, "apply")
    assert viewer.text(".line[aria-current] code")[0].startswith("library_1001 =")
    viewer.page.locator("#source").evaluate("it => it.scrollTop -= 20 * 30")
    expect(viewer.page.locator(".line.gap")).to_contain_text("left out")


def test_search_goes_from_match_to_match_and_finds_lines(view):
    viewer = view("mixed")
    choose(viewer, "kernel.c")
    assert viewer.text("#chosen-name") == ["sweep"]
    viewer.press("Enter")
    assert viewer.text("#chosen-name") == ["step"]
    viewer.page.locator("#source").focus()
    viewer.page.keyboard.type("/main.py:22")
    viewer.press("Enter")
    assert (viewer.text("#matched"), viewer.line()) == (["10.0% match"], 22)


def test_a_zoom_holds_in_every_form_of_the_graph_and_the_tooltip_goes(view):
    viewer = view("mixed")
    viewer.page.mouse.dblclick(*viewer.flame_point(0.2, 2))
    assert viewer.flame_box(0.9, 2)[0] == "solve"
    viewer.press("L")
    assert viewer.text("#tooltip:visible") == []
    assert viewer.flame_box(0.9, 2)[1] == "Python · main.py:22"
    viewer.press("b")
    viewer.page.locator("#flame-scroll").evaluate("it => it.scrollTop = 0")
    assert [viewer.flame_box(at, 1)[0] for at in [0.6, 0.8, 0.95]] == ["step", "solve", "[kernel]"]


def test_back_reload_and_a_link_restore_the_state(view):
    def seen(viewer):
        return viewer.text("#selection, #headline dd, #flame-hint, #chosen-name, #steps, #matched")

    viewer = view("mixed")
    states = [seen(viewer)]
    for step in [
        lambda: viewer.drag_range(0.3, 0.8),
        lambda: viewer.page.mouse.click(*viewer.flame_point(0.1, 2)),
        lambda: viewer.press("Enter"),
        lambda: viewer.page.locator("#search").press_sequentially("solve", delay=30),
    ]:
        step()
        states.append(seen(viewer))
    assert len(set(map(tuple, states))) == len(states)
    viewer.page.reload()
    viewer.page.locator("body[data-ready]").wait_for()
    assert seen(viewer) == states.pop()
    while states:
        viewer.page.evaluate("new Promise(moved => { onpopstate = () => moved(); history.back(); })")
        assert seen(viewer) == states.pop()
    assert viewer.page.locator("#back").is_disabled()


def test_an_address_that_makes_no_sense_is_ignored(view):
    viewer = view("mixed", "#measure=peak&range=9-2&tracks=7&chosen=5_1.2&zoom=0_99999&isInverted=constructor&list=x")
    assert (viewer.total(), viewer.line(), viewer.text("#reset-zoom:visible")) == ("2.00 s", 21, [])
    assert viewer.text("#direction [aria-pressed=true]") == ["Top down"]


def test_a_hot_compiled_line_opens_its_instructions(view):
    viewer = view("compiled")
    viewer.page.locator(".hot-row", has_text="kernel.c:3").click()
    viewer.page.locator(".line[aria-current]").get_by_text("instructions").click()
    assert viewer.text(".instruction.of-line") == [
        "kernel.c:3 int c_line_3;",
        "60.0% 1000 divsd xmm0, xmm1",
        "20.0% 1004 addsd xmm0, xmm2",
    ]
    viewer.drag_range(0.65, 0.75)
    assert viewer.text(".instruction.of-line")[1:] == ["1000 divsd xmm0, xmm1", "100% 1004 addsd xmm0, xmm2"]


@pytest.mark.parametrize("width", [900, 1024])
def test_names_and_source_have_room_in_a_narrow_window(view, width):
    viewer = view("mixed")
    viewer.page.set_viewport_size({"width": width, "height": 760})
    viewer.names()
    assert viewer.page.locator("#table-body .name").first.bounding_box()["width"] > 150
    expect(viewer.page.locator(".line[aria-current]")).to_be_in_viewport()
    assert viewer.page.evaluate("document.documentElement.scrollWidth") == width
