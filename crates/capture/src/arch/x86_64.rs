//! System calls and saved registers on x86-64.

use std::ops::RangeInclusive;

use protocol::arch::x86_64::SLOTS;
use protocol::arch::{Processor, Registers};

use crate::trace::ptrace;

/// Where a thread's descriptor holds its id: in glibc, and in musl from 1.2.2 and before.
pub const TID_OFFSETS: [u64; 3] = [0x2d0, 0x30, 0x38];

pub fn processor() -> Processor {
    Processor::default()
}

/// The call that every processor has and that waits as this one does, with its first two arguments.
pub fn newer_form(number: i64, &[first, second, ..]: &[u64; 6]) -> (i64, [u64; 2]) {
    let newer = match number {
        libc::SYS_pause => libc::SYS_rt_sigsuspend,
        libc::SYS_select => libc::SYS_pselect6,
        libc::SYS_poll => libc::SYS_ppoll,
        libc::SYS_epoll_wait => libc::SYS_epoll_pwait,
        libc::SYS_vfork => libc::SYS_clone,
        _ => number,
    };
    (newer, [first, second])
}

/// A thread's registers in a `ptrace` stop.
#[derive(Clone, Copy)]
pub struct SavedRegisters {
    tid: u32,
    saved: libc::user_regs_struct,
}

impl SavedRegisters {
    /// The kernel forgets a call when a handler returns to it, so its result is not taken for a new one.
    pub const TELLS_RETURN_FROM_HANDLER: bool = true;

    pub fn of(tid: u32) -> Option<Self> {
        // Unlike a register set, this request has the same form for a 32-bit program.
        // SAFETY: it writes the registers, which are plain numbers.
        let saved = unsafe {
            crate::sys::filled(|saved: *mut libc::user_regs_struct| {
                ptrace::request(libc::PTRACE_GETREGS, tid, 0, saved as usize)
            })
        };
        Some(Self { tid, saved: saved.ok()? })
    }

    pub fn general(&self) -> Registers {
        let r = &self.saved;
        let values = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
            r.r15, r.rip,
        ];
        SLOTS.into_iter().zip(values).collect()
    }

    /// Where the thread's `pthread_t` must lie.
    pub fn pthread(&self) -> Option<RangeInclusive<u64>> {
        (self.saved.fs_base != 0).then_some(self.saved.fs_base..=self.saved.fs_base)
    }

    pub fn is_in_call(&self) -> bool {
        self.call().is_some()
    }

    /// The number of the system call that the thread is entering or leaving. A 32-bit program numbers them otherwise.
    pub fn call(&self) -> Option<i64> {
        const LONG_MODE: u64 = 0x33;
        Some(self.saved.orig_rax as i64).filter(|&number| number >= 0 && self.saved.cs == LONG_MODE)
    }

    pub fn arguments(&self) -> Option<[u64; 6]> {
        let r = &self.saved;
        Some([r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9])
    }

    /// On entry to a call it is `-ENOSYS`.
    pub fn result(&self) -> i64 {
        self.saved.rax as i64
    }

    pub fn set_result(mut self, result: i64) {
        self.saved.rax = result as u64;
        ptrace::request(libc::PTRACE_SETREGS, self.tid, 0, &raw const self.saved as usize);
    }

    /// Has the call start again, with these arguments.
    pub fn restart(self, _arguments: &[u64; 6]) {
        /// The kernel's own `ERESTARTNOHAND`: start the call again, unless a handler runs first.
        const RESTART: i64 = -514;
        self.set_result(RESTART);
    }

    /// Ends a call that was to [restart](Self::restart) from the registers `before`, since a handler is about to run.
    /// The kernel does that by itself.
    pub fn cancel_restart(&self, _before: &Self) {}
}
