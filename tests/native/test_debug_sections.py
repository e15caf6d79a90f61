"""Compressed debug information: the system's is kept decompressed, and the user's own never is."""

import stat

import pytest

COMPARING = """
#include <stdlib.h>
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
int main(void) {
    static int numbers[200000];
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < 200000; i++) numbers[i] = rand();
        qsort(numbers, 200000, sizeof *numbers, compare);  // @sort
    }
}
"""


def record(work, program):
    return work.record(program, env={"CORESAMPLE_CACHE": str(work.folder / "cache")}).stacks()


def kept(work):
    return sorted(work.folder.glob("cache/debug-sections/*"))


def test_the_systems_sections_are_kept_privately_and_repaired(work):
    program = work.compile("main.c", COMPARING, output="main")
    in_libc = ["main@sort", "*@=msort.c"]
    if not record(work, program).under(*in_libc).seconds:
        pytest.skip("needs the debug package of a glibc that sorts in msort.c")
    files = {path: (path.stat().st_ino, path.stat().st_size) for path in kept(work)}
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}

    assert record(work, program).share(*in_libc) > 0.5
    assert all((path.stat().st_ino, path.stat().st_size) == was for path, was in files.items())

    for path in files:
        path.write_bytes(b"cut short")
    assert record(work, program).share(*in_libc) > 0.5
    largest = max(files, key=lambda path: files[path][1])
    assert largest.stat().st_size == files[largest][1]


@pytest.mark.parametrize("padding", [1 << 20, 40 << 20])
def test_nothing_of_the_users_own_is_kept(work, padding):
    strings = f'.pushsection .debug_str\\n.ascii \\"top secret\\"\\n.zero {padding}\\n.popsection'
    source = f'asm("{strings}");\n{COMPARING}'
    program = work.compile("main.c", source, "-gz", "-fno-merge-debug-strings", output="main")
    assert record(work, program).share("main@sort") > 0.5
    assert not any(b"top secret" in path.read_bytes() for path in kept(work))
