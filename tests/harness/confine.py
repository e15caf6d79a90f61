"""Runs a command as users and containers do: without privileges, and optionally under a seccomp filter."""

import argparse
import ctypes
import errno
import os
import stat
import struct
from pathlib import Path

NOBODY = 65534
CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
DENIED = {
    "x86_64": {"ptrace": 101, "perf_event_open": 298, "process_vm_readv": 310, "process_vm_writev": 311},
    "aarch64": {"ptrace": 117, "perf_event_open": 241, "process_vm_readv": 270, "process_vm_writev": 271},
}[os.uname().machine]

libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(source, target, kind, flags):
    check(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None))


def expose(paths):
    """Covers each closed folder on the way to a path with an open one, in a mount namespace of our own."""
    closed = {}
    for path in paths:
        for inner, folder in zip([path, *path.parents], path.parents):
            if not folder.stat().st_mode & stat.S_IXOTH:
                closed.setdefault(folder, set()).add(inner)
    if closed:
        check(libc.unshare(CLONE_NEWNS))
        mount("none", "/", None, MS_REC | MS_PRIVATE)
    for folder in sorted(closed):
        handles = {inner: (os.open(inner, os.O_PATH), inner.is_dir()) for inner in closed[folder]}
        mount("none", folder, b"tmpfs", 0)
        for inner, (handle, is_folder) in handles.items():
            inner.mkdir() if is_folder else inner.touch()
            mount(f"/proc/self/fd/{handle}", inner, None, MS_BIND | MS_REC)


def become_nobody(paths):
    here = Path.cwd()
    here.chmod(0o777)
    expose({path.resolve() for path in paths})
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.chdir(here)
    os.environ["HOME"] = str(here)


def deny(numbers):
    load_number, skip_unless, give = 0x20, 0x15, 0x06
    steps = [(load_number, 0, 0, 0)]
    for number in numbers:
        steps += [(skip_unless, 0, 1, number), (give, 0, 0, 0x50000 | errno.EPERM)]
    steps.append((give, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    check(libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    check(libc.prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), program))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allow", type=Path, action="append", default=[], help="a path that the command needs")
    parser.add_argument("--seccomp", action="store_true", help=f"deny {', '.join(DENIED)}")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    if os.geteuid() == 0:
        become_nobody([Path.cwd(), *arguments.allow])
    if arguments.seccomp:
        deny(DENIED.values())
    os.execvp(arguments.command[0], arguments.command)
