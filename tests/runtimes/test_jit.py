"""Generated code of any runtime: GDB's JIT interface, perf maps, jitdump, and CPython's own JIT."""

import re
from pathlib import Path

import pytest
from harness import interpreter, require

COMPILER = r"""
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct entry { struct entry *next, *previous; const char *image; uint64_t size; };
struct { uint32_t version, action; struct entry *relevant, *first; } __jit_debug_descriptor = {1};

#ifdef __aarch64__
#define MACHINE EM_AARCH64
/* stp x19, x30, [sp, #-48]!; 1: subs x0, x0, #1; b.ne 1b; ldp x19, x30, [sp], #48 and ret */
static const uint32_t CODE[] = {0xa9bd7bf3, 0xf1000400, 0x54ffffe1, 0xa8c37bf3, 0xd65f03c0};
#else
#define MACHINE EM_X86_64
/* push rbx; sub rsp, 32; 1: dec rdi; jnz 1b; add rsp, 32; pop rbx; ret */
static const unsigned char CODE[] =
    {0x53, 0x48,0x83,0xec,0x20, 0x48,0xff,0xcf, 0x75,0xfb, 0x48,0x83,0xc4,0x20, 0x5b, 0xc3};
#endif

static void announce(const char *image, uint64_t size) {
    struct entry *entry = calloc(1, sizeof *entry);
    *entry = (struct entry){__jit_debug_descriptor.first, 0, image, size};
    __jit_debug_descriptor.first = entry;
}

static void put(FILE *file, const void *bytes, size_t size) { fwrite(bytes, 1, size, file); }

int main(int argc, char **argv) {
    char path[64], *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t start = (uint64_t)memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    if (!strcmp(argv[1], "map")) {
        sprintf(path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "not a line\n%lx %zx hot loop\n%lx 10 half writt", start, sizeof CODE, start);
        fclose(map);
    } else if (!strcmp(argv[1], "dump")) {
        sprintf(path, "jit-%d.dump", getpid());
        FILE *dump = fopen(path, "w+");
        put(dump, (uint32_t[10]){0x4a695444, 1, 40, MACHINE}, 40);
        put(dump, (uint32_t[4]){2, 48 + 10}, 16);
        put(dump, (uint64_t[4]){start, 1, start, 7}, 32);
        put(dump, "script.js", 10);
        put(dump, (uint32_t[6]){0, 56 + 9 + sizeof CODE}, 24);
        put(dump, (uint64_t[4]){start, start, sizeof CODE}, 32);
        put(dump, "hot loop", 9);
        put(dump, CODE, sizeof CODE);
        put(dump, (uint32_t[3]){0, 900}, 12);
        fflush(dump);
        mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    } else if (!strcmp(argv[1], "gdb")) {
        static char image[1 << 16];
        size_t size = read(open("object.o", O_RDONLY), image, sizeof image);
        *(uint64_t *)(image + *(uint64_t *)(image + 40) + 64 + 16) = start;  /* The first section's address. */
        announce(image, 70);
        announce(image, size);
        announce((char *)8, -1);
    }
    printf("%d\n", getpid());
    while (clock() < CLOCKS_PER_SEC) ((void (*)(long))code)(1000000);  // @call
}
"""


@pytest.mark.parametrize("way, name", [("map", "hot loop"), ("dump", "hot loop"), ("gdb", "hot_loop"), ("none", None)])
def test_generated_code_is_named_as_described_and_unwound_anyway(work, way, name):
    work.write("object.s", ".type hot_loop, @function\nhot_loop: .skip 20\n.size hot_loop, 20\n")
    work.run(require("as"), "object.s", "-o", "object.o")
    recording = work.record(work.compile("compiler.c", COMPILER, output="compiler"), way)
    Path(f"/tmp/perf-{recording.stdout.strip()}.map").unlink(missing_ok=True)
    stacks = recording.stacks()
    named = stacks.under("main@call").where(lambda stack: stack[-1].name == (name or "[unknown code]"))
    assert named.whole().share_of(stacks) > 0.7, stacks
    if way == "dump":
        assert {(stack[-1].file, stack[-1].line) for stack, _ in named.rows} == {("script.js", 7)}


LOOPS = """
import math, os, time

def inner(x):
    return math.sin(x) + x * 0.5

def outer():
    total = 0.0
    while time.process_time() < 1.2:
        for i in range(20_000): total += inner(i)  # @loop
print(os.getpid())
sorted([1], key=lambda _: outer())  # @top
"""


@pytest.mark.parametrize("version, option", [("3.12", "perf"), ("3.15", "perf_jit")])
def test_stacks_stay_whole_under_perf_trampolines(work, version, option):
    recording = work.record(interpreter(version), "-X", option, work.write("main.py", LOOPS))
    for name in "perf-{}.map", "jit-{}.dump":
        Path("/tmp", name.format(recording.stdout.strip())).unlink(missing_ok=True)
    stacks = recording.stacks().under("outer")
    assert stacks.under("<module>@top", "><lambda>", ">outer@loop").whole().share_of(stacks) > 0.9, stacks


@pytest.mark.parametrize("version", ["3.14", "3.15"])
def test_cpythons_own_jit_keeps_stacks_whole_and_labels_its_lines(work, version):
    recording = work.record(interpreter(version, "conda"), work.write("main.py", LOOPS), env={"PYTHON_JIT": "1"})
    stacks = recording.stacks().under("outer")
    assert stacks.under("<module>@top", "><lambda>", ">outer").whole().share_of(stacks) > 0.9, stacks
    assert stacks.with_state("[unknown code]").share_of(stacks) < 0.05
    assert "approximate" in recording.stderr


def test_linux_perf_names_numba_functions_by_our_map(work, python, perf_events):
    script = """
        import os, time, numba
        @numba.njit
        def famous_kernel(n):
            x = 1.0
            for _ in range(n): x = 7 / (x + 1)
            return x
        famous_kernel(300_000_000)
        print(os.getpid())
    """
    perf = [require("perf"), "record", "-q", "-N", "-e", "cpu-clock:u", "-F", "500", "-o", "perf.data", "--"]
    recording = work.record(python, work.write("main.py", script), options=["--perf-map"], prefix=perf)
    listing = Path(f"/tmp/perf-{recording.stdout.strip()}.map")
    try:
        assert listing.stat().st_mode & 0o077 == 0
        report = work.run("perf", "report", "-i", "perf.data", "--stdio", "--sort", "symbol").stdout
    finally:
        listing.unlink()
    assert float(re.search(r"([\d.]+)%.*famous_kernel", report)[1]) > 5
