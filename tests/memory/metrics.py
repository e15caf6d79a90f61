"""Asking a recording for megabytes."""

import json

import pytest

MEMORY = ["--memory"]
# 400,000 objects of 233 bytes, and a list of them. The standard error is 5%.
SMALL_OBJECTS = "[bytes(bytearray(200)) for _ in range(400000)]"
ABOUT_SMALL_OBJECTS = pytest.approx(96.5, rel=0.27)


def megabytes(recording, metric, *steps):
    """A folded weight of a million is a second of time, or a megabyte."""
    return recording.stacks("--metric", metric).under(*steps).seconds


def document(recording, metric, *options):
    return json.loads(recording.report("--json", "--metric", metric, *options))


def section(summary, title):
    """The paragraph of the summary that starts so, or nothing."""
    return next((part for part in summary.split("\n\n") if part.startswith(title)), "")
