//! The aarch64 forms of guarded reads, signal contexts, thread-local storage and system calls.

mod trampolines;

use core::arch::{asm, global_asm};
use core::ffi::{CStr, c_int, c_long, c_void};
use core::mem::offset_of;

use libc::{mcontext_t, ucontext_t};
use protocol::arch::{CALLEE_SAVED, PC, Registers, SP, VECTOR_WORDS};

use super::{COMPARED_BYTES, FinishedCall, HeapWords};
pub(crate) use trampolines::{exec_with_list, jumping_hook, thread_entry};

// Our thread-local variables are initial-exec TLS: any other model may allocate on first use.
// A fault between `coresample_guarded` and `coresample_fault` resumes at the latter, which returns failure.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl coresample_thread",
    ".hidden coresample_thread",
    "coresample_thread: .zero 8",
    ".globl coresample_countdown",
    ".hidden coresample_countdown",
    "coresample_countdown: .zero {countdown}",
    ".popsection",
    ".pushsection .text.coresample_guarded, \"ax\", @progbits",
    ".balign 4",
    ".irp name, coresample_guarded, coresample_compare, coresample_copy, coresample_fault",
    ".globl \\name",
    ".hidden \\name",
    ".endr",
    "coresample_guarded:",
    "coresample_compare:",
    "    movi v0.2d, #0",
    "    movi v1.2d, #0",
    ".rept {block} / 32",
    "    ldp q2, q3, [x0], #32",
    "    ldp q4, q5, [x1], #32",
    "    eor v2.16b, v2.16b, v4.16b",
    "    eor v3.16b, v3.16b, v5.16b",
    "    orr v0.16b, v0.16b, v2.16b",
    "    orr v1.16b, v1.16b, v3.16b",
    ".endr",
    "    orr v0.16b, v0.16b, v1.16b",
    "    umaxp v0.4s, v0.4s, v0.4s",
    "    fmov x0, d0",
    "    cmp x0, #0",
    "    cset w0, eq",
    "    ret",
    "2:  ldp q0, q1, [x1], #32",
    "    stp q0, q1, [x0], #32",
    "    sub x2, x2, #32",
    "coresample_copy:",
    "    cmp x2, #32",
    "    b.hs 2b",
    "3:  cmp x2, #8",
    "    b.lo 4f",
    "    ldr x3, [x1], #8",
    "    str x3, [x0], #8",
    "    sub x2, x2, #8",
    "    b 3b",
    "4:  cbz x2, 5f",
    "    ldrb w3, [x1], #1",
    "    strb w3, [x0], #1",
    "    sub x2, x2, #1",
    "    b 4b",
    "5:  mov x0, #1",
    "    ret",
    "coresample_fault:",
    "    mov x0, #0",
    "    ret",
    ".popsection",
    block = const COMPARED_BYTES,
    countdown = const size_of::<HeapWords>(),
);

// Only the real library is linked with the version script.
#[cfg(panic = "abort")]
global_asm!(".symver coresample_old_pthread_kill, pthread_kill@GLIBC_2.17");

/// The symbol version of all that glibc had when it was ported to this architecture.
pub const FIRST_GLIBC: &CStr = c"GLIBC_2.17";
/// The functions that changed their behaviour since, and the version in which they did.
pub const REVISED: [(&str, &CStr); 1] = [("pthread_kill\0", c"GLIBC_2.34")];
/// What libc adds to the flags of every action, and reports back. Here handlers return into the vDSO instead.
pub const SA_RESTORER: c_int = 0;
/// `R_AARCH64_JUMP_SLOT`, which may be bound lazily, and `R_AARCH64_GLOB_DAT`.
pub const GOT_RELOCATIONS: [u32; 2] = [1026, 1025];
/// `ldr x16, [x16]`, and a `movk` into the zero register that no compiler writes, by which a fault there is known.
const GUARDED_LOAD: [u32; 2] = [0xf940_0210, 0xf298_1bdf];
const SVC: u32 = 0xd400_0001;

/// A sample makes hundreds of these, so they are inline.
///
/// # Safety
/// Faults must reach [`recover_from_fault`].
#[inline(always)]
pub unsafe fn guarded_load(address: u64) -> Option<u64> {
    let (value, succeeded): (u64, u64);
    // SAFETY: the caller vouches that a fault only clears the flag.
    unsafe {
        asm!(
            ".inst {load}",
            ".inst {mark}",
            load = const GUARDED_LOAD[0],
            mark = const GUARDED_LOAD[1],
            inout("x16") address => value,
            inout("x17") 1u64 => succeeded,
            options(nostack, readonly, preserves_flags),
        );
    }
    (succeeded != 0).then_some(value)
}

/// Makes a fault in a guarded read return failure. False if the fault was elsewhere.
pub fn recover_from_fault(context: &mut ucontext_t) -> bool {
    let registers = &mut context.uc_mcontext;
    if let Some(next) = super::after_guarded_function(registers.pc) {
        registers.pc = next;
        return true;
    }
    let is_load = super::is_own_code::<8>(registers.pc, zerocopy::transmute!(GUARDED_LOAD));
    if is_load {
        (registers.pc, registers.regs[17]) = (registers.pc + size_of_val(&GUARDED_LOAD) as u64, 0);
    }
    is_load
}

pub fn registers(context: &ucontext_t) -> Registers {
    let saved = &context.uc_mcontext;
    let mut registers: Registers = (0..).zip(saved.regs).chain([(SP, saved.sp), (PC, saved.pc)]).collect();
    registers.set(VECTOR_WORDS, vector_bytes(saved).map(|bytes| bytes / 8));
    registers
}

/// After the general registers come records, each with its kind and its length. That of SVE starts with this.
fn vector_bytes(saved: &mcontext_t) -> Option<u64> {
    const SVE: u32 = 0x5356_4501;
    const START: usize = (offset_of!(mcontext_t, pstate) + size_of::<u64>()).next_multiple_of(16);
    // SAFETY: the structure is aligned and has no padding after `START`, and any bytes are words.
    let mut records = unsafe {
        let start = core::ptr::from_ref(saved).byte_add(START).cast::<u32>();
        core::slice::from_raw_parts(start, (size_of::<mcontext_t>() - START) / 4)
    };
    loop {
        // With very long vectors the record lies beyond the structure.
        const EXTRA: u32 = 0x4558_5401;
        match *records {
            [SVE, _, length, ..] => return Some((length & 0xffff).into()),
            [EXTRA, _, low, high, bytes, ..] => {
                let start = (u64::from(high) << 32 | u64::from(low)) as *const u32;
                // SAFETY: the kernel says that the frame goes on there, for so many bytes.
                records = unsafe { core::slice::from_raw_parts(start, bytes as usize / 4) };
            }
            [_, bytes, ..] if bytes >= 4 => records = records.get(bytes as usize / 4..)?,
            _ => return None,
        }
    }
}

/// Where a signal context keeps the stack pointer.
pub const CONTEXT_SP: u64 = (offset_of!(ucontext_t, uc_mcontext) + offset_of!(mcontext_t, sp)) as u64;

/// The registers that unwinding needs, at this place in the caller. They hold for as long as the caller's frame does.
#[inline(always)]
pub fn own_registers() -> Registers {
    let (vector_words, mut values) = (own_vector_words(), [0u64; 13]);
    // SAFETY: it writes only the array.
    unsafe {
        asm!(
            ".irp register, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29",
            "str \\register, [x0], #8",
            ".endr",
            "mov x1, sp",
            "adr x2, .",
            "stp x1, x2, [x0]",
            inout("x0") values.as_mut_ptr() => _,
            out("x1") _,
            out("x2") _,
            options(nostack, preserves_flags),
        );
    }
    let mut registers: Registers = CALLEE_SAVED.into_iter().chain([SP, PC]).zip(values).collect();
    registers.set(VECTOR_WORDS, vector_words);
    registers
}

/// An instruction could tell, but would make the kernel save this thread's long vectors from then on.
fn own_vector_words() -> Option<u64> {
    const HWCAP_SVE: u64 = 1 << 22;
    const PR_SVE_GET_VL: usize = 51;
    // SAFETY: neither has preconditions.
    let answer = unsafe {
        (libc::getauxval(libc::AT_HWCAP) & HWCAP_SVE != 0).then(|| syscall(libc::SYS_prctl, [PR_SVE_GET_VL]))
    };
    Some((u64::try_from(answer?).ok()? & 0xffff) / 8)
}

/// The call with this number, if the interrupted code has just returned from it. `read` gives the code at an address.
pub fn finished_call(
    context: &ucontext_t,
    number: c_long,
    read: impl FnOnce(u64) -> Option<u32>,
) -> Option<FinishedCall> {
    let mcontext_t { regs: [result, x1, x2, x3, x4, x5, _, _, x8, ..], pc, .. } = context.uc_mcontext;
    let call = FinishedCall { first_argument: None, other_arguments: [x1, x2, x3, x4, x5], result: result as i64 };
    (x8 == number as u64 && read(pc.wrapping_sub(4)) == Some(SVC)).then_some(call)
}

pub fn set_call_result(context: &mut ucontext_t, result: i64) {
    context.uc_mcontext.regs[0] = result as u64;
}

fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, pure, preserves_flags)) };
    pointer
}

/// False where a runtime has put its own thread pointer in place of libc's. Neither `errno` nor [`thread_slot`] may be
/// touched then. Go keeps its own in another register here.
pub fn has_libc_thread_pointer() -> bool {
    thread_pointer() != 0
}

macro_rules! thread_local_address {
    ($name:literal) => {{
        let offset: u64;
        // SAFETY: this only reads the distance of a variable above from the thread pointer.
        unsafe {
            asm!(
                concat!("adrp {0}, :gottprel:", $name),
                concat!("ldr {0}, [{0}, :gottprel_lo12:", $name, "]"),
                out(reg) offset,
                options(nostack, nomem, pure, preserves_flags),
            );
        }
        thread_pointer().wrapping_add(offset) as _
    }};
}

/// One pointer for each thread, which starts as null.
pub fn thread_slot() -> *mut *const c_void {
    thread_local_address!("coresample_thread")
}

/// They start as zeros.
#[inline(always)]
pub fn countdown_slot() -> *const HeapWords {
    thread_local_address!("coresample_countdown")
}

/// The function that the resolver of an indirect symbol chooses.
///
/// # Safety
/// It must be such a resolver, in a module that has been relocated.
pub unsafe fn resolve_indirect(resolver: usize) -> usize {
    /// Says that there is a second argument.
    const HAS_MORE: u64 = 1 << 62;
    // SAFETY: the caller vouches for the function, and these are the arguments that the loader gives it.
    unsafe {
        let features = [3 * size_of::<u64>() as u64, libc::getauxval(libc::AT_HWCAP), libc::getauxval(libc::AT_HWCAP2)];
        core::mem::transmute::<usize, extern "C" fn(u64, &[u64; 3]) -> usize>(resolver)(
            features[1] | HAS_MORE,
            &features,
        )
    }
}

/// A system call that leaves `errno` alone, is no cancellation point, and that no other library can intercept.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall<const N: usize>(number: c_long, given: [usize; N]) -> isize {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    let result;
    // SAFETY: the caller vouches for the call. The kernel changes only the result, and the part of scalable vectors that
    // code which is built without them cannot see.
    unsafe {
        asm!(
            "svc #0",
            in("x8") number,
            inlateout("x0") arguments[0] => result,
            in("x1") arguments[1],
            in("x2") arguments[2],
            in("x3") arguments[3],
            in("x4") arguments[4],
            in("x5") arguments[5],
            options(nostack),
        );
    }
    result
}

/// # Safety
/// The memory below `top`, which must be aligned to 16 bytes, must be free for use as a stack.
pub unsafe fn call_on_stack<F: FnMut()>(top: usize, work: &mut F) {
    extern "C" fn run<F: FnMut()>(work: &mut F) {
        work();
    }
    // SAFETY: the caller vouches for the stack, and the callee keeps `x20`.
    unsafe {
        asm!(
            "mov x20, sp",
            "mov sp, {top}",
            "bl {run}",
            "mov sp, x20",
            top = in(reg) top,
            run = sym run::<F>,
            in("x0") work,
            out("x20") _,
            clobber_abi("C"),
        );
    }
}
