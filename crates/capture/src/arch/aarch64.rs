//! System calls and saved registers on aarch64.
//!
//! Before it stops a thread for a signal, the kernel has forgotten the number of its call, has set it back to its `svc` if
//! the call starts again by itself, and otherwise has put the result in place of the first argument.

use std::arch::asm;
use std::ffi::c_int;
use std::io;
use std::ops::RangeInclusive;

use protocol::arch::{PC, Processor, Registers, SP, VECTOR_WORDS};

use crate::outside::Task;
use crate::sys;
use crate::trace::ptrace;

/// Where a thread's descriptor holds its id: in glibc, and in musl from 1.2.2 and before.
pub const TID_OFFSETS: [u64; 3] = [0xd0, 0x20, 0x38];

const SVC: u32 = 0xd400_0001;
const INSTRUCTION_BYTES: u64 = 4;
const NO_CALL: c_int = -1;

// The kinds of register set.
const GENERAL: usize = 1;
const THREAD_POINTER: usize = 0x401;
const CALL_NUMBER: usize = 0x404;
const SCALABLE_VECTORS: usize = 0x405;

/// The program runs on our kernel, so the bits that are stripped from a pointer of ours are those of its signatures.
pub fn processor() -> Processor {
    // Bit 55 tells the kernel's addresses from ours, and stays.
    const PROBE: u64 = !(1 << 55);
    let mut stripped = PROBE;
    // SAFETY: `xpaclri` changes only that register, and nothing without pointer authentication.
    unsafe { asm!("hint #7", inout("x30") stripped, options(nostack, nomem, preserves_flags)) };
    Processor { signature_bits: PROBE ^ stripped, ..Processor::default() }
}

/// The call that every processor has and that waits as this one does, with its first two arguments.
pub fn newer_form(number: i64, &[first, second, ..]: &[u64; 6]) -> (i64, [u64; 2]) {
    (number, [first, second])
}

/// A thread's registers in a `ptrace` stop.
#[derive(Clone, Copy)]
pub struct SavedRegisters {
    tid: u32,
    saved: libc::user_regs_struct,
    /// The kernel knows it only in a stop at the start or the end of a call.
    number: c_int,
    /// The instructions before the program counter and at it.
    code: [u32; 2],
}

impl SavedRegisters {
    /// After a handler has returned to a call that it ended, the registers are just as they were before it ran.
    pub const TELLS_RETURN_FROM_HANDLER: bool = false;

    /// Nothing for a 32-bit program, whose registers are fewer.
    pub fn of(tid: u32) -> Option<Self> {
        // SAFETY: these are plain numbers.
        let (saved, number): (libc::user_regs_struct, _) = unsafe { (get(tid, GENERAL)?, get(tid, CALL_NUMBER)?) };
        let before = saved.pc.wrapping_sub(INSTRUCTION_BYTES) as usize;
        // SAFETY: it writes one word.
        let code = unsafe {
            sys::filled(|word: *mut [u32; 2]| ptrace::request(libc::PTRACE_PEEKTEXT, tid, before, word as usize))
        };
        Some(Self { tid, saved, number, code: code.unwrap_or_default() })
    }

    pub fn general(&self) -> Registers {
        let saved = &self.saved;
        let mut registers: Registers = (0..).zip(saved.regs).chain([(SP, saved.sp), (PC, saved.pc)]).collect();
        // SAFETY: these are plain numbers. The header of that set has two sizes, and then the length of a vector.
        let header: Option<[u16; 8]> = unsafe { get(self.tid, SCALABLE_VECTORS) };
        registers.set(VECTOR_WORDS, header.map(|header| u64::from(header[4]) / 8));
        registers
    }

    /// Where the thread's `pthread_t` must lie. It ends at the thread pointer, and its size depends on the C library.
    pub fn pthread(&self) -> Option<RangeInclusive<u64>> {
        const LARGEST: u64 = 4096;
        // SAFETY: it is a plain number.
        let pointer: u64 = unsafe { get(self.tid, THREAD_POINTER) }?;
        Some(pointer.checked_sub(LARGEST)?..=pointer)
    }

    pub fn is_in_call(&self) -> bool {
        self.code.contains(&SVC)
    }

    /// The number of the system call that the thread is entering or leaving, unless the kernel will start that again.
    pub fn call(&self) -> Option<i64> {
        (self.code[0] == SVC).then_some(self.saved.regs[8] as c_int).filter(|&number| number >= 0).map(i64::from)
    }

    /// The kernel still has the first one, but shows it only for a thread that it believes to be in a call.
    pub fn arguments(&self) -> Option<[u64; 6]> {
        match self.arguments_as_for_seccomp() {
            Err(error) if error.raw_os_error() == Some(libc::EIO) => self.arguments_from_proc(),
            arguments => arguments.ok(),
        }
    }

    /// The kernel takes the kind of a stop from its `siginfo_t`, which a tracer may change. It needs Linux 5.3.
    fn arguments_as_for_seccomp(&self) -> io::Result<[u64; 6]> {
        let set_info = |info: &libc::siginfo_t| {
            sys::checked(ptrace::request(libc::PTRACE_SETSIGINFO, self.tid, 0, std::ptr::from_ref(info) as usize))
        };
        // SAFETY: it writes one `siginfo_t`.
        let info: libc::siginfo_t =
            unsafe { sys::filled(|info| ptrace::request(libc::PTRACE_GETSIGINFO, self.tid, 0, info as usize)) }?;
        let mut pretended = info;
        pretended.si_code = libc::SIGTRAP | libc::PTRACE_EVENT_SECCOMP << 8;
        set_info(&pretended)?;
        // SAFETY: it writes no more than that size. Every form of the union is plain numbers.
        let arguments = unsafe {
            let size = size_of::<libc::ptrace_syscall_info>();
            sys::filled(|call| ptrace::request(libc::PTRACE_GET_SYSCALL_INFO, self.tid, size, call as usize))
                .map(|call: libc::ptrace_syscall_info| call.u.seccomp.args)
        };
        set_info(&info).and(arguments)
    }

    /// Only for old kernels: newer ones overwrite the first argument with the result when a tracer sets the number.
    fn arguments_from_proc(&self) -> Option<[u64; 6]> {
        let is_forgotten = self.number == NO_CALL;
        if is_forgotten {
            set(self.tid, CALL_NUMBER, &(self.call()? as c_int));
        }
        let shown = Task::new(self.tid, self.tid).blocked();
        if is_forgotten {
            set(self.tid, CALL_NUMBER, &NO_CALL);
        }
        shown??.call.map(|(_, arguments)| arguments)
    }

    /// On entry to a call it is `-ENOSYS`.
    pub fn result(&self) -> i64 {
        // In a stop at a call, the kernel lends x7 to tell the start from the end.
        let is_entering = self.number != NO_CALL && self.saved.regs[7] == 0;
        if is_entering { -i64::from(libc::ENOSYS) } else { self.saved.regs[0] as i64 }
    }

    pub fn set_result(mut self, result: i64) {
        self.saved.regs[0] = result as u64;
        set(self.tid, GENERAL, &self.saved);
    }

    /// Has the call start again, with these arguments.
    pub fn restart(mut self, arguments: &[u64; 6]) {
        (self.saved.regs[0], self.saved.pc) = (arguments[0], self.saved.pc - INSTRUCTION_BYTES);
        set(self.tid, GENERAL, &self.saved);
    }

    /// Ends a call that was to [restart](Self::restart) from the registers `before`, since a handler is about to run.
    pub fn cancel_restart(&self, before: &Self) {
        if (self.saved.sp, self.saved.pc + INSTRUCTION_BYTES) == (before.saved.sp, before.saved.pc) {
            Self { saved: libc::user_regs_struct { pc: before.saved.pc, ..self.saved }, ..*self }
                .set_result(before.result());
        }
    }
}

/// The start of a register set, if it is that long.
///
/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn get<T>(tid: u32, kind: usize) -> Option<T> {
    let mut room = libc::iovec { iov_base: std::ptr::null_mut(), iov_len: size_of::<T>() };
    // SAFETY: it writes no more than one `T`, for which the caller vouches.
    let value = unsafe {
        sys::filled(|value: *mut T| {
            room.iov_base = value.cast();
            ptrace::request(libc::PTRACE_GETREGSET, tid, kind, &raw mut room as usize)
        })
    };
    value.ok().filter(|_| room.iov_len == size_of::<T>())
}

fn set<T>(tid: u32, kind: usize, value: &T) {
    let mut given = libc::iovec { iov_base: std::ptr::from_ref(value).cast_mut().cast(), iov_len: size_of::<T>() };
    ptrace::request(libc::PTRACE_SETREGSET, tid, kind, &raw mut given as usize);
}
