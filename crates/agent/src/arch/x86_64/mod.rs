//! The x86-64 forms of guarded reads, signal contexts, thread-local storage and system calls.

mod trampolines;

use core::arch::{asm, global_asm};
use core::ffi::{CStr, c_int, c_long, c_void};

use libc::ucontext_t;
use protocol::arch::x86_64::{PRESERVED, SLOTS};
use protocol::arch::{PC, Registers, SP};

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
    ".irp name, coresample_guarded, coresample_compare, coresample_copy, coresample_fault",
    ".globl \\name",
    ".hidden \\name",
    ".endr",
    "coresample_guarded:",
    "coresample_compare:",
    "    pxor xmm0, xmm0",
    "    pxor xmm1, xmm1",
    ".set .Lat, 0",
    ".rept {block} / 32",
    "    movdqu xmm2, [rdi + .Lat]",
    "    movdqu xmm3, [rdi + .Lat + 16]",
    "    pxor xmm2, [rsi + .Lat]",
    "    pxor xmm3, [rsi + .Lat + 16]",
    "    por xmm0, xmm2",
    "    por xmm1, xmm3",
    ".set .Lat, .Lat + 32",
    ".endr",
    "    por xmm0, xmm1",
    "    pxor xmm1, xmm1",
    "    pcmpeqb xmm0, xmm1",
    "    pmovmskb ecx, xmm0",
    "    xor eax, eax",
    "    cmp ecx, 0xffff",
    "    sete al",
    "    ret",
    "coresample_copy:",
    "    mov rcx, rdx",
    "    rep movsb",
    "    mov eax, 1",
    "    ret",
    "coresample_fault:",
    "    xor eax, eax",
    "    ret",
    ".popsection",
    block = const COMPARED_BYTES,
    countdown = const size_of::<HeapWords>(),
);

// Only the real library is linked with the version script.
#[cfg(panic = "abort")]
global_asm!(
    ".symver coresample_old_posix_spawn, posix_spawn@GLIBC_2.2.5",
    ".symver coresample_old_posix_spawnp, posix_spawnp@GLIBC_2.2.5",
    ".symver coresample_old_pthread_kill, pthread_kill@GLIBC_2.2.5",
);

/// The symbol version of all that glibc had when it was ported to this architecture.
pub const FIRST_GLIBC: &CStr = c"GLIBC_2.2.5";
/// The functions that changed their behaviour since, and the version in which they did.
pub const REVISED: [(&str, &CStr); 3] =
    [("posix_spawn\0", c"GLIBC_2.15"), ("posix_spawnp\0", c"GLIBC_2.15"), ("pthread_kill\0", c"GLIBC_2.34")];
/// What libc adds to the flags of every action, and reports back.
pub const SA_RESTORER: c_int = 0x0400_0000;
/// `R_X86_64_JUMP_SLOT`, which may be bound lazily, and `R_X86_64_GLOB_DAT`.
pub const GOT_RELOCATIONS: [u32; 2] = [7, 6];
/// `mov rax, [rax]`, and a `nop` that no compiler writes, by which a fault there is known.
const GUARDED_LOAD: [u8; 7] = [0x48, 0x8b, 0x00, 0x0f, 0x1f, 0x40, 0xc5];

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
            ".byte 0x48, 0x8b, 0x00, 0x0f, 0x1f, 0x40, 0xc5",
            inout("rax") address => value,
            inout("rcx") 1u64 => succeeded,
            options(nostack, readonly, preserves_flags),
        );
    }
    (succeeded != 0).then_some(value)
}

/// Makes a fault in a guarded read return failure. False if the fault was elsewhere.
pub fn recover_from_fault(context: &mut ucontext_t) -> bool {
    let registers = &mut context.uc_mcontext.gregs;
    let pc = registers[libc::REG_RIP as usize];
    if let Some(next) = super::after_guarded_function(pc as u64) {
        registers[libc::REG_RIP as usize] = next as i64;
        return true;
    }
    let is_load = super::is_own_code(pc as u64, GUARDED_LOAD);
    if is_load {
        (registers[libc::REG_RIP as usize], registers[libc::REG_RCX as usize]) = (pc + GUARDED_LOAD.len() as i64, 0);
    }
    is_load
}

pub fn registers(context: &ucontext_t) -> Registers {
    use libc::*;
    let dwarf_order = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9, REG_R10, REG_R11,
        REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ];
    SLOTS.into_iter().zip(dwarf_order.map(|register| context.uc_mcontext.gregs[register as usize] as u64)).collect()
}

/// Where a signal context keeps the stack pointer.
pub const CONTEXT_SP: u64 = (core::mem::offset_of!(ucontext_t, uc_mcontext) + 8 * libc::REG_RSP as usize) as u64;

/// The registers that unwinding needs, at this place in the caller. They hold for as long as the caller's frame does.
#[inline(always)]
pub fn own_registers() -> Registers {
    let mut values = [0u64; 8];
    // SAFETY: it writes only the array.
    unsafe {
        asm!(
            ".set .Lat, 0",
            ".irp register, rbx, rbp, r12, r13, r14, r15, rsp",
            "mov [rdi + .Lat], \\register",
            ".set .Lat, .Lat + 8",
            ".endr",
            "lea rax, [rip]",
            "mov [rdi + .Lat], rax",
            in("rdi") values.as_mut_ptr(),
            out("rax") _,
            options(nostack, preserves_flags),
        );
    }
    PRESERVED.into_iter().chain([SP, PC]).zip(values).collect()
}

/// The call from which the interrupted code has just returned, if it has. Its number is gone by then, so it may be another.
pub fn finished_call(
    context: &ucontext_t,
    _number: c_long,
    _read: impl FnOnce(u64) -> Option<u32>,
) -> Option<FinishedCall> {
    use libc::*;
    let register = |number: c_int| context.uc_mcontext.gregs[number as usize];
    // `syscall` leaves its return address in `rcx`.
    let has_returned = register(REG_RCX) == register(REG_RIP);
    let [first, other_arguments @ ..] =
        [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|number| register(number) as u64);
    has_returned.then_some(FinishedCall { first_argument: Some(first), other_arguments, result: register(REG_RAX) })
}

pub fn set_call_result(context: &mut ucontext_t, result: i64) {
    context.uc_mcontext.gregs[libc::REG_RAX as usize] = result;
}

/// False where a runtime has put its own thread pointer in place of libc's, as Go does without cgo. Neither `errno` nor
/// [`thread_slot`] may be touched then.
pub fn has_libc_thread_pointer() -> bool {
    let (first, second): (u64, u64);
    // SAFETY: it reads the start of the thread control block, where libc keeps two pointers to the block itself.
    unsafe { asm!("mov {}, fs:0", "mov {}, fs:16", out(reg) first, out(reg) second, options(nostack, readonly)) };
    first != 0 && first == second
}

macro_rules! thread_local_address {
    ($name:literal) => {{
        let address;
        // SAFETY: this only computes the address of a variable above.
        unsafe {
            asm!(
                "mov {0}, fs:0",
                concat!("add {0}, [rip + ", $name, "@GOTTPOFF]"),
                out(reg) address,
                options(nostack, nomem, pure),
            );
        }
        address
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
    // SAFETY: the caller vouches for the function, which takes no arguments.
    unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}

/// A system call that leaves `errno` alone, is no cancellation point, and that no other library can intercept.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall<const N: usize>(number: c_long, given: [usize; N]) -> isize {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    let result;
    // SAFETY: the caller vouches for the call, and the kernel changes only the registers named here.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            in("rdx") arguments[2],
            in("r10") arguments[3],
            in("r8") arguments[4],
            in("r9") arguments[5],
            lateout("rcx") _,
            lateout("r11") _,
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
    // SAFETY: the caller vouches for the stack, and the callee keeps `r12`.
    unsafe {
        asm!(
            "mov r12, rsp",
            "mov rsp, {top}",
            "call {run}",
            "mov rsp, r12",
            top = in(reg) top,
            run = sym run::<F>,
            in("rdi") work,
            out("r12") _,
            clobber_abi("C"),
        );
    }
}
