"""Tables, and figures with their spread."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import median, quantiles

ABSENT = "-"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def spread(values: Iterable[float], form: str, unit: str = "") -> str:
    """The median, and the middle half if there are several values."""
    found = list(values)
    if not found:
        return ABSENT
    if len(found) == 1:
        return f"{found[0]:{form}}{unit}"
    low, _, high = quantiles(found, method="inclusive")
    return f"{median(found):{form}}{unit} ({low:{form}} to {high:{form}})"
