"""What the tests must know about this machine's processor."""

import platform

NAME = platform.machine()


def by_cpu(**choices):
    return choices[NAME]


RT_SIGPROCMASK = by_cpu(x86_64=14, aarch64=135)
LOADER = by_cpu(x86_64="ld-linux-x86-64.so.2", aarch64="ld-linux-aarch64.so.1")
