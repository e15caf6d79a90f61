//! What differs between processors in the kernel's interface. Each processor's file has the same items.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

use protocol::record::OffCpu;

/// Why a thread waits in this system call, and on which futex.
pub fn cause_of_wait(number: i64, arguments: &[u64; 6]) -> (u32, u64) {
    let cause = match newer_form(number, arguments) {
        (libc::SYS_futex, _) => return (OffCpu::LOCK, arguments[0]),
        (libc::SYS_flock | libc::SYS_fcntl | libc::SYS_semop | libc::SYS_semtimedop | libc::SYS_futex_waitv, _) => {
            OffCpu::LOCK
        }
        (libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait, _) => {
            OffCpu::SLEEP
        }
        // With no descriptors, as in `time.sleep` before Python 3.11.
        (libc::SYS_pselect6, [count, _]) | (libc::SYS_ppoll, [_, count]) if count as u32 == 0 => OffCpu::SLEEP,
        (libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_clone | libc::SYS_clone3, _) => OffCpu::CHILD,
        _ => OffCpu::IO,
    };
    (cause, 0)
}
