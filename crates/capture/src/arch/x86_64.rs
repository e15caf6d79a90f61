//! System calls and saved registers on x86-64.

use walk::arch::Registers;
use walk::record::OffCpu;

/// Where a thread's descriptor holds its id: in glibc, and in musl from 1.2.2 and before.
pub const TID_OFFSETS: [u64; 3] = [0x2d0, 0x30, 0x38];

/// How far below a function's stack pointer the return address of its latest call lies.
pub const RETURN_ADDRESS_BELOW_SP: u64 = 8;
/// The calls that take an `epoll` timeout in milliseconds.
pub const EPOLL_WAITS: [i64; 2] = [libc::SYS_epoll_wait, libc::SYS_epoll_pwait];

/// Why a thread waits in this system call, and on which futex.
pub fn cause_of_wait(number: i64, arguments: &[u64; 6]) -> (u32, u64) {
    let cause = match number {
        libc::SYS_futex => return (OffCpu::LOCK, arguments[0]),
        libc::SYS_flock | libc::SYS_fcntl | libc::SYS_semop | libc::SYS_semtimedop | libc::SYS_futex_waitv => {
            OffCpu::LOCK
        }
        libc::SYS_nanosleep
        | libc::SYS_clock_nanosleep
        | libc::SYS_pause
        | libc::SYS_rt_sigsuspend
        | libc::SYS_rt_sigtimedwait => OffCpu::SLEEP,
        // With no descriptors, as in `time.sleep` before Python 3.11.
        libc::SYS_select | libc::SYS_pselect6 if arguments[0] as u32 == 0 => OffCpu::SLEEP,
        libc::SYS_poll | libc::SYS_ppoll if arguments[1] as u32 == 0 => OffCpu::SLEEP,
        libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_vfork | libc::SYS_clone | libc::SYS_clone3 => OffCpu::CHILD,
        _ => OffCpu::IO,
    };
    (cause, 0)
}

/// A thread's registers in a `ptrace` stop.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SavedRegisters(libc::user_regs_struct);

impl SavedRegisters {
    pub fn general(&self) -> Registers {
        let r = &self.0;
        Registers::all([
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
            r.r15, r.rip,
        ])
    }

    pub fn pthread(&self) -> Option<u64> {
        Some(self.0.fs_base).filter(|&base| base != 0)
    }

    /// The number of the system call that the thread is entering or leaving. A 32-bit program numbers them otherwise.
    pub fn call(&self) -> Option<i64> {
        const LONG_MODE: u64 = 0x33;
        Some(self.0.orig_rax as i64).filter(|&number| number >= 0 && self.0.cs == LONG_MODE)
    }

    pub fn arguments(&self) -> [u64; 6] {
        let r = &self.0;
        [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9]
    }

    /// On entry to a call it is `-ENOSYS`.
    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }
}
