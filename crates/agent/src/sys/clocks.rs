//! Clocks, timers and sleeping.

use core::ffi::c_int;
use core::sync::atomic::AtomicU32;

use super::{address, filled, tid};
use crate::arch::syscall;

pub fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    // SAFETY: the kernel writes one `timespec`.
    let time: libc::timespec = unsafe { filled(|time| syscall(libc::SYS_clock_gettime, [clock as usize, time])) }?;
    Some(nanoseconds(time))
}

/// Through the vDSO, so without entering the kernel.
pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`, and cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    nanoseconds(time)
}

fn nanoseconds(time: libc::timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Starts a timer that sends `signal`, with `value`, to this thread whenever `clock` is seen to have moved.
pub fn start_timer(clock: libc::clockid_t, signal: c_int, value: usize) -> Option<c_int> {
    start_timer_for(tid(), clock, signal, value, 1)
}

/// Like [`start_timer`], but for any thread, and only the first time.
pub fn start_one_shot(clock: libc::clockid_t, tid: u32, signal: c_int, value: usize) -> Option<c_int> {
    start_timer_for(tid, clock, signal, value, 0)
}

fn start_timer_for(tid: u32, clock: libc::clockid_t, signal: c_int, value: usize, interval_ns: i64) -> Option<c_int> {
    let time = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
    let setting = libc::itimerspec { it_interval: time(interval_ns), it_value: time(1) };
    // SAFETY: all zeros is a valid `sigevent`; the kernel reads that and the setting, and writes one timer id.
    unsafe {
        let mut event: libc::sigevent = core::mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = tid as c_int;
        event.sigev_signo = signal;
        event.sigev_value.sival_ptr = value as _;
        let timer: c_int = filled(|id| syscall(libc::SYS_timer_create, [clock as usize, address(&event), id]))?;
        syscall(libc::SYS_timer_settime, [timer as usize, 0, address(&setting), 0]);
        Some(timer)
    }
}

pub fn delete_timer(timer: c_int) {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_timer_delete, [timer as usize]) };
}

pub fn ring_bell(bell: &AtomicU32) {
    bell.fetch_add(1, core::sync::atomic::Ordering::Release);
    // SAFETY: waking only compares the address.
    unsafe { syscall(libc::SYS_futex, [address(bell), libc::FUTEX_WAKE as usize, 1]) };
}

/// Sleeps until the bell rings, unless it has rung since it showed `seen`. The time must be under a second.
pub fn await_bell(bell: &AtomicU32, seen: u32, timeout_ns: u64) {
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: timeout_ns as i64 };
    // SAFETY: the kernel reads the word and the timeout.
    unsafe { syscall(libc::SYS_futex, [address(bell), libc::FUTEX_WAIT as usize, seen as usize, address(&timeout)]) };
}

pub fn sleep_a_millisecond() {
    let time = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    // SAFETY: the kernel reads the time.
    unsafe { syscall(libc::SYS_nanosleep, [address(&time), 0]) };
}
