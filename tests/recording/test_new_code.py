"""A program may make new code without end. What the recorder has let go of is still named when it runs again."""

from harness.losses import SPIN

JIT = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct entry { struct entry *next, *previous; char *image; uint64_t size; };
struct { uint32_t version, action; struct entry *relevant, *first; } __jit_debug_descriptor = {1};
void __attribute__((noinline)) __jit_debug_register_code(void) { asm(""); }

/* Loads the code of a relocatable object as a JIT compiler would, and registers the object. */
void *load(const char *object, size_t size) {
    struct entry *entry = calloc(1, sizeof *entry);
    *entry = (struct entry){__jit_debug_descriptor.first, 0, memcpy(malloc(size), object, size), size};
    ElfW(Ehdr) *header = (void *)entry->image;
    ElfW(Shdr) *section = (void *)(entry->image + header->e_shoff);
    while (!(section->sh_flags & SHF_EXECINSTR)) section++;
    char *code = mmap(0, section->sh_size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, entry->image + section->sh_offset, section->sh_size);
    __builtin___clear_cache(code, code + section->sh_size);
    section->sh_addr = (uintptr_t)code;
    __atomic_store_n(&__jit_debug_descriptor.first, entry, __ATOMIC_RELEASE);
    return code;
}
"""
GENERATED = """
void made_0000(void (*next)(void *), void *argument) {
    if (next) next(0); // @call
    else for (volatile long turn = 0; turn < 200000000; turn++); // @loop
    asm("");
}
char padding[4000] = {1};
"""


def test_the_first_of_thousands_of_jit_objects_keep_their_names(work, python):
    work.compile("jit.c", JIT)
    work.run("gcc", "-O1", "-g", "-c", work.write("made.c", GENERATED), "-o", "made.o")
    script = """
import ctypes
jit, image = ctypes.CDLL("./jit.so"), open("made.o", "rb").read()
jit.load.restype = ctypes.c_void_p
made = [jit.load(image.replace(b"made_0000", b"made_%04d" % n), len(image)) for n in range(2000)]
spin(0.2)
def first(): ctypes.CFUNCTYPE(None, ctypes.c_void_p)(made[1])(made[2])
def spilled(): ctypes.CFUNCTYPE(None, ctypes.c_void_p)(made[1500])(made[1501])
first(), spilled()
"""
    stacks = work.record(python, work.write("main.py", SPIN + script)).stacks()
    for caller, outer, inner in ("first", 1, 2), ("spilled", 1500, 1501):
        assert stacks.under(caller).whole().share(f"made_{outer:04}@call", f">made_{inner:04}@loop") > 0.9, stacks


def test_thousands_of_libraries_that_come_and_go_have_their_names(work, python):
    work.compile("one.c", "void made_0000(long turns) { for (volatile long turn = 0; turn < turns; turn++); } // @loop")
    script = """
import ctypes, _ctypes
image = open("one.so", "rb").read()
def use(number, turns):
    path = os.path.abspath("made_%d.so" % number)
    with open(path, "wb") as file: file.write(image)
    library = ctypes.CDLL(path)
    library.made_0000(ctypes.c_long(turns))
    _ctypes.dlclose(library._handle)
kept = ctypes.CDLL("./one.so")
for number in range(2500): use(number, 500_000)
def last(): use(-1, 200_000_000)
def first(): kept.made_0000(ctypes.c_long(200_000_000))
last(), first()
"""
    stacks = work.record(python, work.write("main.py", SPIN + script)).stacks()
    assert all(stacks.under(caller).whole().share("made_0000@loop") > 0.9 for caller in ("first", "last")), stacks
