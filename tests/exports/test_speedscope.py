"""The speedscope format, against the schema and the page in speedscope's own package."""

import json
from collections import Counter

import pytest

from .scenes import HOSTILE_NAMES, MIXED_TIMES, MIXED_TOTAL
from .sketch import MS
from .tools import from_npm


def read(path):
    """Each thread's samples, as names and a weight."""
    file = json.loads(path.read_text())
    schema = json.loads(from_npm("speedscope/dist/release/file-format-schema.json").read_text())
    pytest.importorskip("jsonschema").validate(file, schema)
    names = [frame["name"] for frame in file["shared"]["frames"]]
    return [
        [([names[frame] for frame in stack], ns / MS) for stack, ns in zip(it["samples"], it["weights"], strict=True)]
        for it in file["profiles"]
    ]


def test_times_and_their_order(exported):
    main, loader = read(exported("mixed", "speedscope"))
    assert [stack[-1] for stack, _ in main] == ["step", "[kernel]", "solve", "even", "norm", "<lambda>", "[lost]"]
    own, total = Counter(), Counter()
    for stack, ms in main + loader:
        own[stack[-1]] += ms
        total.update(dict.fromkeys(stack, ms))
    assert {name: (own[name], total[name]) for name in MIXED_TIMES} == MIXED_TIMES
    assert own.total() == MIXED_TOTAL


def test_names_stay_text(exported):
    (samples,) = read(exported("hostile", "speedscope"))
    assert [name for (name,), _ in samples] == HOSTILE_NAMES


def test_the_page_opens_it(exported, page):
    page.goto(from_npm("speedscope/dist/release/index.html").as_uri())
    page.set_input_files("#file", exported("mixed", "speedscope"))
    page.get_by_text("MainThread (tid 41").first.wait_for()
    page.get_by_text("Sandwich").click()
    row = page.locator("tr", has_text="solve").inner_text()
    assert row.split() == ["900.00ms", "(56%)", "200.00ms", "(13%)", "solve"]
