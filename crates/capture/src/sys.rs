//! Safe forms of the plain system calls that the standard library lacks.

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

pub fn checked(result: c_int) -> io::Result<c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Runs a call that fills in a C structure.
///
/// # Safety
/// All zeros must be a valid `T`.
pub unsafe fn filled<T>(call: impl FnOnce(*mut T) -> c_int) -> io::Result<T> {
    let mut value = MaybeUninit::zeroed();
    checked(call(value.as_mut_ptr()))?;
    // SAFETY: the caller vouches for it.
    Ok(unsafe { value.assume_init() })
}

fn nanoseconds(time: libc::timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    // SAFETY: it writes one `timespec`.
    unsafe { filled(|time| libc::clock_gettime(clock, time)) }.ok().map(nanoseconds)
}

/// The clock that stamps samples.
pub fn now_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

pub fn since_boot_ns() -> Option<u64> {
    clock_ns(libc::CLOCK_BOOTTIME)
}

pub fn thread_cpu_ns() -> u64 {
    clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

/// The CPU time of all threads that a process has ever had, until it is reaped.
pub fn process_cpu_ns(pid: u32) -> Option<u64> {
    const SCHEDULER_TIME: libc::clockid_t = 2;
    clock_ns(!(pid as libc::clockid_t) << 3 | SCHEDULER_TIME).filter(|_| pid != 0)
}

/// The kernel's tick, which is the coarse clock's step. A sandbox that emulates the clocks claims 1 ns, and has none.
pub fn real_tick_ns() -> Option<u64> {
    const SHORTEST_TICK_NS: u64 = 100_000;
    // SAFETY: it writes one `timespec`.
    let resolution = unsafe { filled(|time| libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, time)) };
    resolution.ok().map(nanoseconds).filter(|&tick_ns| tick_ns >= SHORTEST_TICK_NS)
}

/// The step in which CPU timers see time. Emulated ones move in the unit that /proc counts in.
pub fn tick_ns() -> u64 {
    // SAFETY: it has no preconditions.
    real_tick_ns().unwrap_or_else(|| 1_000_000_000 / unsafe { libc::sysconf(libc::_SC_CLK_TCK) }.max(1) as u64)
}

pub fn is_thread_of(pid: u32, tid: u32) -> bool {
    // SAFETY: signal 0 sends nothing.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) == 0 }
}

pub fn user_id() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
}

pub fn page_bytes() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }
}

pub fn limit(resource: libc::__rlimit_resource_t) -> libc::rlimit {
    // SAFETY: it writes one `rlimit`.
    unsafe { filled(|limit| libc::getrlimit(resource, limit)) }.unwrap_or(libc::rlimit { rlim_cur: 0, rlim_max: 0 })
}

pub fn set_soft_limit(resource: libc::__rlimit_resource_t, value: u64) {
    // SAFETY: it reads one `rlimit`.
    unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: value, ..limit(resource) }) };
}

/// Each thread's perf event takes one.
pub fn allow_all_descriptors() {
    set_soft_limit(libc::RLIMIT_NOFILE, limit(libc::RLIMIT_NOFILE).rlim_max);
}

/// Sleeps until the wakeups rings, unless it has rung since it showed `seen`.
pub fn await_notice(wakeups: &AtomicU32, seen: u32, timeout: Duration) {
    let timeout = libc::timespec { tv_sec: timeout.as_secs() as i64, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: it reads the word and the timeout.
    unsafe { libc::syscall(libc::SYS_futex, wakeups.as_ptr(), libc::FUTEX_WAIT, seen, &timeout) };
}

pub fn notify(wakeups: &AtomicU32) {
    wakeups.fetch_add(1, Release);
    // SAFETY: waking only compares the address.
    unsafe { libc::syscall(libc::SYS_futex, wakeups.as_ptr(), libc::FUTEX_WAKE, 1) };
}

pub fn futex_wake_all(word: &AtomicU32) {
    // SAFETY: waking only compares the address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

pub struct SystemName {
    pub host: String,
    pub release: String,
}

pub fn system_name() -> SystemName {
    // SAFETY: it writes one `utsname`.
    let name = unsafe { filled(|name| libc::uname(name)) }.ok();
    let text = |field: &[libc::c_char]| field.iter().take_while(|&&c| c != 0).map(|&c| c as u8 as char).collect();
    SystemName {
        host: name.as_ref().map_or_else(String::new, |name| text(&name.nodename)),
        release: name.as_ref().map_or_else(String::new, |name| text(&name.release)),
    }
}

/// Whether a seccomp filter watches our system calls.
pub fn is_filtered() -> bool {
    std::fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("Seccomp:\t2"))
}

/// The error number that `probe` gets. Some filters kill the process that asks.
pub fn in_child(probe: impl FnOnce() -> Option<c_int>) -> Option<c_int> {
    // SAFETY: the child makes only system calls before it exits, and `waitpid` writes one number.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            set_soft_limit(libc::RLIMIT_CORE, 0);
            libc::_exit(probe().unwrap_or(0));
        }
        filled(|status| if child > 0 { libc::waitpid(child, status, 0) } else { -1 })
    };
    match status {
        Ok(status) if libc::WIFEXITED(status) => Some(libc::WEXITSTATUS(status)).filter(|&error| error != 0),
        _ => Some(libc::EPERM),
    }
}
