use core::arch::{asm, global_asm, naked_asm};
use core::ffi::{c_char, c_int, c_long, c_void};

use libc::ucontext_t;
use walk::arch::Registers;

use crate::exec;
use crate::thread::{self, Thread};

// The pointer to our thread's state is initial-exec TLS: any other model may allocate on first use.
// A fault between `coresample_guarded` and `coresample_fault` resumes at the latter, which returns failure.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl coresample_thread",
    ".hidden coresample_thread",
    "coresample_thread: .zero 8",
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
);

pub const COMPARED_BYTES: usize = 512;
/// `mov rax, [rax]`, and a `nop` that no compiler writes, by which a fault there is known.
const GUARDED_LOAD: [u8; 7] = [0x48, 0x8b, 0x00, 0x0f, 0x1f, 0x40, 0xc5];

unsafe extern "C" {
    static __ehdr_start: u8;
    static _etext: u8;
    fn coresample_guarded();
    fn coresample_fault();
    /// `theirs` must be aligned to 16 bytes. A fault counts as a difference.
    #[link_name = "coresample_compare"]
    pub fn guarded_compare(ours: &[u8; COMPARED_BYTES], theirs: u64) -> bool;
    #[link_name = "coresample_copy"]
    pub fn guarded_copy(to: *mut u8, from: u64, len: usize) -> u64;
}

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
    let [start, fault] = [coresample_guarded as *const (), coresample_fault as *const ()].map(|label| label as i64);
    if (start..fault).contains(&pc) {
        registers[libc::REG_RIP as usize] = fault;
        return true;
    }
    let own_code = &raw const __ehdr_start as i64..&raw const _etext as i64 - GUARDED_LOAD.len() as i64;
    // SAFETY: the bytes are in our own image, all of which can be read.
    let is_load = own_code.contains(&pc) && unsafe { *(pc as *const [u8; 7]) } == GUARDED_LOAD;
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
    Registers::all(dwarf_order.map(|register| context.uc_mcontext.gregs[register as usize] as u64))
}

/// Where a signal context keeps the stack pointer.
pub const CONTEXT_SP: u64 = (core::mem::offset_of!(ucontext_t, uc_mcontext) + 8 * libc::REG_RSP as usize) as u64;

pub fn thread_slot() -> *mut *const Thread {
    let slot;
    // SAFETY: this only computes the address of the variable above.
    unsafe {
        asm!(
            "mov {0}, fs:0",
            "add {0}, [rip + coresample_thread@GOTTPOFF]",
            out(reg) slot,
            options(nostack, readonly, pure),
        );
    }
    slot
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

/// Where new threads start. It jumps to the program's function, and so leaves no frame of ours on the stack.
#[unsafe(naked)]
pub extern "C" fn thread_entry(_thread: *mut c_void) -> *mut c_void {
    naked_asm!(
        ".cfi_startproc",
        "mov rsi, rsp",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {begin}",
        "pop rdi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rdx",
        "jmp rax",
        ".cfi_endproc",
        begin = sym thread::begin,
    )
}

/// Defines a variadic `exec` function. Pushing the register arguments in place of the return address joins them to
/// those on the stack, as one array.
macro_rules! exec_with_list {
    ($($name:ident => $target:path),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_path: *const c_char) -> c_int {
            naked_asm!(
                ".cfi_startproc",
                "pop rax",
                ".cfi_adjust_cfa_offset -8",
                ".cfi_register rip, rax",
                ".irp register, r9, r8, rcx, rdx, rsi, rax",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                ".cfi_offset rip, -48",
                "lea rsi, [rsp + 8]",
                "call {target}",
                "mov rcx, [rsp]",
                "mov [rsp + 40], rcx",
                ".cfi_offset rip, -8",
                "add rsp, 40",
                ".cfi_def_cfa_offset 8",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    )*};
}

exec_with_list!(execl => exec::execv, execlp => exec::execvp, execle => exec::exec_list_then_environment);

/// The loader searches for a library by who asks for it, so this must jump to the real function, not call it.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(_path: *const c_char, _flags: c_int) -> *mut c_void {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "call {before}",
        ".irp register, rsi, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp rax",
        ".cfi_endproc",
        before = sym crate::numba::before_dlopen,
    )
}
