import time


def rounds(seconds=0.15):
    """Repeats for this much CPU time, so that a line gets as many samples on any machine."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        yield
