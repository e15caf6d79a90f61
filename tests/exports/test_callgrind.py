"""The callgrind format, as callgrind_annotate reads it."""

import re

from .scenes import MIXED_TIMES, MIXED_TOTAL, SHOWN_NAMES
from .sketch import MS
from .tools import output_of


def annotate(path, *options):
    """Each row's milliseconds and text."""
    text = output_of("callgrind_annotate", "--threshold=100", "--show-percs=no", *options, path, cwd=path.parent)
    return [(int(ns.replace(",", "")) / MS, rest) for ns, rest in re.findall(r"(?m)^ *([\d,]+) +(.*)$", text)]


def by_function(path, *options):
    """A function's lines in other files are rows of their own, which name no object and are left out here."""
    rows = annotate(path, "--auto=no", *options)
    return {found[1]: ms for ms, text in rows if (found := re.fullmatch(r".*?:(.*) \[(/.*|\?\?\?)\]", text))}


def test_self_and_total_times_count_recursion_once(exported):
    path = exported("mixed", "callgrind")
    own, total = by_function(path), by_function(path, "--inclusive=yes")
    assert {name: (own.get(name, 0), total[name]) for name in MIXED_TIMES} == MIXED_TIMES
    assert sum(own.values()) == max(total.values()) == MIXED_TOTAL
    assert len(annotate(path, "--auto=no", "--inclusive=yes")) == len(["PROGRAM TOTALS", *total])
    assert total["<lambda> [main.py:14]"] == total["<lambda> [main.py:15]"] == 60


def test_lines_carry_their_time_and_their_calls(exported):
    rows = annotate(exported("mixed", "callgrind"), "--auto=yes")
    assert (600, "int c_line_3;") in rows
    assert (200, "statement_22 = 'text'  # comment") in rows
    call = rows.index((700, "=> kernel.c:sweep (700x)"))
    assert rows[call - 1][1].startswith("statement_21 ")


def test_names_stay_text(exported):
    rows = annotate(exported("hostile", "callgrind"), "--auto=no")
    for number, name in enumerate(SHOWN_NAMES, 1):
        assert [ms for ms, text in rows if f".py:{name} [" in text] == [10 * number]


def test_a_very_deep_stack(exported):
    total = by_function(exported("deep", "callgrind"), "--inclusive=yes")
    assert total == {"[all]": 10, "ping": 10, "pong": 10, "bottom": 10}
