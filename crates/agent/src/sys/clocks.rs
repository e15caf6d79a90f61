//! Clocks, timers and sleeping.

use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Release, SeqCst};

use super::raw::{address, filled};
use crate::arch::syscall;

pub fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    // SAFETY: the kernel writes one `timespec`.
    let time: libc::timespec = unsafe { filled(|time| syscall(libc::SYS_clock_gettime, [clock as usize, time])) }?;
    Some(nanoseconds(time))
}

pub fn process_cpu_ns() -> Option<u64> {
    clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// Of all that this process has reaped.
pub fn children_cpu_ns() -> Option<u64> {
    // SAFETY: the kernel writes one `rusage`.
    let usage: libc::rusage =
        unsafe { filled(|usage| syscall(libc::SYS_getrusage, [libc::RUSAGE_CHILDREN as usize, usage])) }?;
    Some(
        [usage.ru_utime, usage.ru_stime]
            .iter()
            .map(|time| (time.tv_sec * 1_000_000 + time.tv_usec) as u64 * 1000)
            .sum(),
    )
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

pub fn timespec(time_ns: u64) -> libc::timespec {
    libc::timespec { tv_sec: (time_ns / 1_000_000_000) as i64, tv_nsec: (time_ns % 1_000_000_000) as i64 }
}

/// Starts a timer that sends `signal`, with `value`, to one of our threads each time that `clock` has moved so far.
pub fn start_timer(clock: libc::clockid_t, interval_ns: u64, tid: u32, signal: c_int, value: usize) -> Option<c_int> {
    let setting = libc::itimerspec { it_interval: timespec(interval_ns), it_value: timespec(interval_ns) };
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

/// The ways in which the kernel counts a thread's CPU time.
#[derive(Clone, Copy)]
pub enum CpuClock {
    /// `CPUCLOCK_PROF`: user and system time, in ticks.
    Ticked,
    /// `CPUCLOCK_VIRT`: user time, in ticks.
    TickedUser,
    /// `CPUCLOCK_SCHED`, which does not tell user code from the kernel.
    Exact,
}

impl CpuClock {
    /// Thread 0 is the caller.
    pub fn of_thread(self, tid: u32) -> libc::clockid_t {
        const PER_THREAD: libc::clockid_t = 4;
        !(tid as libc::clockid_t) << 3 | PER_THREAD | self as libc::clockid_t
    }
}

pub fn delete_timer(timer: c_int) {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_timer_delete, [timer as usize]) };
}

pub fn notify(wakeups: &AtomicU32) {
    wakeups.fetch_add(1, Release);
    futex_wake_all(wakeups);
}

pub fn futex_wake_all(word: &AtomicU32) {
    // SAFETY: waking only compares the address.
    unsafe { syscall(libc::SYS_futex, [address(word), libc::FUTEX_WAKE as usize, i32::MAX as usize]) };
}

/// Sleeps on a futex while `condition` holds for its value. Whoever changes the value must wake the futex.
pub fn wait_while(word: &AtomicU32, timeout_ns: Option<u64>, condition: impl Fn(u32) -> bool) {
    let deadline = timeout_ns.map(|timeout_ns| timespec(now_ns() + timeout_ns));
    let (operation, deadline) = (libc::FUTEX_WAIT_BITSET as usize, deadline.as_ref().map_or(0, address));
    loop {
        let seen = word.load(SeqCst);
        if !condition(seen) {
            return;
        }
        let arguments = [address(word), operation, seen as usize, deadline, 0, u32::MAX as usize];
        // SAFETY: the kernel reads the word and the deadline.
        if ![0, libc::EAGAIN, libc::EINTR].contains(&(-unsafe { syscall(libc::SYS_futex, arguments) } as c_int)) {
            return;
        }
    }
}
