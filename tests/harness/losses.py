"""Asking a recording what it has lost, and why."""

from .comparison import report

# Prints nothing. It ends by its CPU time, so a crowded machine changes only how long that takes.
SPIN = """
import os, time

def spin(seconds=0.4):
    end = time.process_time() + seconds
    while time.process_time() < end:
        for turn in range(200_000): pass  # @spin
"""


def notes(recording):
    return "\n".join(report(recording.workspace, recording.path)["notes"])


def lost_share(recording):
    return report(recording.workspace, recording.path)["quality"]["lost"]
