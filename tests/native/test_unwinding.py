"""Native stacks: code with odd tables or none, signal frames, and libraries that come and go."""

from pathlib import Path

import pytest
from harness import interpreter, require
from harness.cpu import NAME, by_cpu

SPIN = """
#include <time.h>
volatile double sink;
static inline __attribute__((always_inline)) void spin(double seconds) {
    for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;)
        for (int i = 0; i < 100000; i++) sink = 7 / (sink + 1);
}
"""
NO_TAIL_CALLS = "-fno-optimize-sibling-calls"

# Each takes a count. None has an unwind table that tells the truth.
X86_64_KERNELS = """
.intel_syntax noprefix
.macro function name
    .globl \\name; .type \\name, @function; \\name:
.endm
.macro count_down
    1: dec rdi; jnz 1b
.endm
function clobbers_frame_pointer
    push rbp; push rbx; sub rsp, 4000; mov rbp, 1; mov rbx, 2
    count_down
    add rsp, 4000; pop rbx; pop rbp; ret
function realigns
    sub rsp, 96; mov [rsp], rbx; mov [rsp + 8], rbp; mov rbx, rsp; sub rsp, 8192; and rsp, -4096; xor ebp, ebp
    count_down
    mov rsp, rbx; mov rbx, [rsp]; mov rbp, [rsp + 8]; add rsp, 96; ret
function keeps_old_stack_in_a_slot
    push r12; mov rax, rsp; sub rsp, 1000; and rsp, -64; mov [rsp + 16], rax; xor eax, eax
    count_down
    mov rsp, [rsp + 16]; pop r12; ret
function has_an_empty_table
    .cfi_startproc
    push rbx; push 0; push 0
    count_down
    add rsp, 16; pop rbx; ret
    .cfi_endproc
function hides_its_way_out
    sub rsp, 64; mov qword ptr [rsp], 0; mov eax, 64
    count_down
    add rsp, rax; ret
.section .note.GNU-stack, "", @progbits
"""
AARCH64_KERNELS = """
.macro function name
    .globl \\name; .type \\name, %function; \\name:
.endm
.macro count_down
    1: subs w0, w0, 1; b.ne 1b
.endm
function clobbers_frame_pointer
    stp x29, x30, [sp, -16]!; sub sp, sp, 4000; mov x29, 1; mov x30, 2
    count_down
    add sp, sp, 4000; ldp x29, x30, [sp], 16; ret
function realigns
    stp x19, x29, [sp, -96]!; mov x19, sp; sub x9, sp, 8192; and sp, x9, -4096; mov x29, 0
    count_down
    mov sp, x19; ldp x19, x29, [sp], 96; ret
function keeps_old_stack_in_a_slot
    str x30, [sp, -16]!; mov x9, sp; sub x10, sp, 1000; and sp, x10, -64; str x9, [sp, 16]; mov x9, 0; mov x30, 0
    count_down
    ldr x9, [sp, 16]; mov sp, x9; ldr x30, [sp], 16; ret
function has_an_empty_table
    .cfi_startproc
    stp xzr, xzr, [sp, -32]!
    count_down
    add sp, sp, 32; ret
    .cfi_endproc
function hides_its_way_out
    sub sp, sp, 64; mov x9, 64
    count_down
    add sp, sp, x9; ret
.section .note.GNU-stack, "", %progbits
"""
KERNELS = by_cpu(x86_64=X86_64_KERNELS, aarch64=AARCH64_KERNELS)


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.11", "3.14"])
def test_assembly_is_crossed_by_analysis_or_from_the_next_anchor(work, version):
    work.compile("kernels.S", KERNELS)
    script = """
        import ctypes, sys
        kernels = ctypes.CDLL("./kernels.so")
        def call(name):
            return getattr(kernels, name)(400_000_000)  # @call
        sum(range(5_000_000))
        sorted(sys.argv[1:], key=call)  # @top
    """
    crossed = ["clobbers_frame_pointer", "realigns", "keeps_old_stack_in_a_slot", "has_an_empty_table"]
    recording = work.record(interpreter(version), work.write("main.py", script), *crossed, "hides_its_way_out")
    stacks = recording.stacks("--all-frames")
    for name in crossed:
        assert stacks.under(name).whole().share("_start", "<module>@top", "call@call", "ffi_call", name) == 1

    hidden = stacks.under("hides_its_way_out")
    assert hidden.with_state("[unwind failed]").with_state("[no unwind table]").share("<module>@top", "call@call") == 1
    if version != "3.9":
        # The second name is that in a stripped interpreter.
        sorts = "list_sort_impl", "builtins.sorted"
        assert max(hidden.share("_start", "<module>@top", sort, "call@call") for sort in sorts) == 1


def test_signal_frames_expressions_the_vdso_and_stubs(work, engine):
    program = """
        #include <alloca.h>
        #include <signal.h>
        #include <stdlib.h>
        #include <string.h>
        #define APART __attribute__((noinline))
        APART void handler(int signal) { spin(0.3); }
        APART void interrupted(int flags) {
            sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, 0);
            raise(SIGUSR1);  // @raise
        }
        /* With both, GCC for x86-64 finds the caller's frame by an expression. */
        APART void realigned(int size, int b, int c, int d, int e, int f, int on_stack) {
            volatile char aligned[64] __attribute__((aligned(256))), *more = alloca(size);
            spin(0.3);
            aligned[0] = more[0] = on_stack;
        }
        APART void tells_time(void) {
            struct timespec now;
            for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end;)
                for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now), sink = abs(i);
        }
        int main(int count, char **words) {
            interrupted(0);  // @same_stack
            sigaltstack(&(stack_t){.ss_sp = malloc(1 << 17), .ss_size = 1 << 17}, 0);
            interrupted(SA_ONSTACK);  // @signal_stack
            realigned(count * 100, count, count, count, count, count, count);
            tells_time();
        }
    """
    flags = [NO_TAIL_CALLS, "-fno-builtin", "-fno-ipa-sra"]
    flags += by_cpu(x86_64=["-mforce-drap"], aarch64=["-mbranch-protection=standard"])
    built = work.compile("main.c", SPIN + program, *flags, output="main")
    rare_rule = by_cpu(x86_64="DW_CFA_def_cfa_expression", aarch64="DW_CFA_AARCH64_negate_ra_state")
    assert rare_rule in work.run(require("readelf"), "-wf", built).stdout
    stacks = work.record(built, engine=engine).stacks("--all-frames")
    assert stacks.whole().share("_start") > 0.99, stacks
    for line in "same_stack", "signal_stack":
        assert stacks.share(f"main@{line}", ">interrupted@raise", "handler", ">spin") > 0.08
    assert stacks.share("main", ">realigned", ">spin") > 0.08
    assert stacks.share("main", ">tells_time", "*@=[vdso]") > 0.05


if NAME == "aarch64":

    @pytest.mark.parametrize("way", ["perf", "timer", "ptrace"])
    def test_frames_with_scalable_vectors(work, perf_events, way):
        if " sve " not in Path("/proc/cpuinfo").read_text():
            pytest.skip("needs SVE")
        program = """
            #include <arm_sve.h>
            #include <sys/prctl.h>
            __attribute__((noipa)) void inner(void) { spin(0.2); }
            __attribute__((noipa)) void keep(svfloat64_t *vector) { inner(); }
            __attribute__((noipa)) void holds_vector(void) { svfloat64_t vector = svdup_f64(1); keep(&vector); }
            int main(void) {
                for (int bytes = 16; bytes <= 256; bytes *= 4) prctl(PR_SVE_SET_VL, bytes), holds_vector();
            }
        """
        flags = [NO_TAIL_CALLS, "-march=armv8.2-a+sve", "-fomit-frame-pointer"]
        built = work.compile("main.c", SPIN + program, *flags, output="main")
        assert "DW_OP_bregx: 46" in work.run(require("readelf"), "-wf", built).stdout
        stacks = work.record(built, engine=way).stacks().under("inner")
        assert stacks.seconds > 0.3 and stacks.share("main", ">holds_vector", ">keep", ">inner") == 1


def test_a_call_before_an_inlined_destructor_keeps_its_own_line(work):
    program = """
        __attribute__((noinline)) void solve() { spin(0.3); }
        struct Guard { ~Guard() { sink = 1; } };
        int main() {
            Guard guard;
            solve();  // @call
        }
    """
    stacks = work.record(work.compile("main.cpp", SPIN + program, output="main")).stacks()
    assert stacks.under("solve").share("main@call", ">solve") == 1


def test_rust_frames_have_their_names_and_lines(work, python):
    source = """
        mod physics {
            #[inline(always)]
            fn damp(x: f64) -> f64 { 7.0 / (7.0 / (7.0 / x) + 1.0) }  // @damp
            #[inline(never)]
            pub fn integrate(steps: u32, mut x: f64) -> f64 {
                for _ in 0..steps { x = damp(x); }  // @call_damp
                x
            }
        }
        #[no_mangle]
        pub extern "C" fn entry(steps: u32) -> u32 { physics::integrate(steps, steps.into()) as u32 }  // @entry
    """
    work.run(require("rustc"), "-O", "-g", "--crate-type=cdylib", work.write("sim.rs", source))
    script = work.write("main.py", "import ctypes\nctypes.CDLL('./libsim.so').entry(30_000_000)  # @call")
    stacks = work.record(python, script).stacks().under("<module>@call", "entry")
    assert stacks.share("entry@entry", ">sim::physics::integrate@call_damp", ">sim::physics::damp@damp") > 0.8


def library(work, name, *flags):
    """Two of these differ only in a name that is not exported."""
    source = (
        SPIN + f"static __attribute__((noinline)) void {name}(void) {{ spin(0.1); }}\nvoid run(void) {{ {name}(); }}"
    )
    return work.compile(f"{name}.c", source, NO_TAIL_CALLS, *flags)


def test_libraries_that_take_turns_at_one_address_and_path_keep_their_names(work, python):
    library(work, "first"), library(work, "other")
    script = """
        import _ctypes, ctypes, shutil
        def use(name):
            loaded = ctypes.CDLL(shutil.copy(name, "./plugin.so"))
            print(ctypes.cast(loaded.run, ctypes.c_void_p).value)
            loaded.run()
            _ctypes.dlclose(loaded._handle)
        for _ in range(3):
            use("first.so")  # @first
            use("other.so")  # @other
    """
    stacks = work.record(python, work.write("main.py", script)).stacks()
    for name, wrong in ("first", "other"), ("other", "first"):
        assert stacks.under(f"<module>@{name}").share("use", "run", f">{name}") > 0.8
        assert stacks.share(f"<module>@{name}", wrong) == 0


@pytest.mark.parametrize("fate", ["os.remove('first.so')", "os.rename('other.so', 'first.so')"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_library_that_is_deleted_or_replaced_keeps_its_names(work, python, fate, build_id):
    for name in "first", "other":
        library(work, name, f"-Wl,--build-id={build_id}")
    script = f"import ctypes, os\nloaded = ctypes.CDLL('./first.so')\n{fate}\nfor _ in range(5): loaded.run()  # @call"
    stacks = work.record(python, work.write("main.py", script)).stacks()
    assert stacks.under("<module>@call").share("run@=first.c", ">first", ">spin") > 0.9


def test_code_without_names_is_one_frame_for_each_function(work, python):
    built = library(work, "hidden")
    start = int(next(line for line in work.run("nm", built).stdout.splitlines() if line.endswith(" hidden"))[:16], 16)
    work.run(require("strip"), built)
    script = work.write("main.py", "import ctypes\nctypes.CDLL('./hidden.so').run()")
    names = work.record(python, script).stacks().under("run").names
    assert {name for name in names if name.startswith("hidden.so+")} == {f"hidden.so+{start:#x}"}


def test_deep_native_stacks_are_whole_and_deeper_ones_keep_both_ends(work):
    program = """
        __attribute__((noinline)) void bottom(void) { spin(0.3); }
        __attribute__((noinline)) void descend(int depth) { depth ? descend(depth - 1) : bottom(); sink = depth; }
        int main(void) {
            descend(9900);  // @deep
            descend(50000);  // @deeper
        }
    """
    stacks = work.record(work.compile("main.c", SPIN + program, NO_TAIL_CALLS, output="main")).stacks().under("bottom")
    deep, deeper = stacks.under("main@deep"), stacks.under("main@deeper")
    assert {sum(frame.name == "descend" for frame in stack) for stack, _ in deep.rows} == {9901}
    assert deeper.with_state("[truncated]").share_of(deeper) == 1
    assert (deep.seconds + deeper.seconds) / stacks.seconds > 0.95


def test_periodic_work_does_not_lock_onto_the_sampling_period(work, perf_events):
    program = """
        #include <time.h>
        static long now_ns(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_nsec; }
        __attribute__((noinline)) void rare(void) { while (now_ns() % 1000000 < 200000); }
        __attribute__((noinline)) void common(void) { while (now_ns() % 1000000 >= 200000); }
        int main(void) { for (int i = 0; i % 100 || clock() < 2 * CLOCKS_PER_SEC; i++) rare(), common(); }
    """
    stacks = work.record(work.compile("main.c", program, output="main"), engine="perf").stacks()
    assert 0.13 < stacks.share("rare") < 0.27
