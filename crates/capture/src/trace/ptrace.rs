//! Safe forms of the `ptrace` requests. All must come from the thread that seized.
//!
//! There is no request to detach. That needs a stop, and forcing one can cut a system call short. When the tracing
//! thread ends, or is killed, the kernel lets go of every thread without waking any.

use std::ffi::{c_int, c_uint};
use std::io;

use crate::sys::{self, checked};

/// Forks are not followed: a traced child that runs a set-user-ID program would not get its rights.
const OPTIONS: c_int = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
const ANY_CHANGE: c_int = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::__WALL;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Ended,
    /// The signal is about to be delivered.
    Signal(c_int),
    /// The program stops, by this signal.
    JobStop(c_int),
    /// We have interrupted it, or it has been continued.
    Interrupted,
    Exec,
    /// It enters or leaves a system call.
    Call,
    /// A child that we do not trace has stopped.
    Other,
}

pub(crate) fn request(request: c_uint, tid: u32, address: usize, data: usize) -> c_int {
    // SAFETY: callers pass a number, or the address of what their request reads or writes.
    unsafe { libc::syscall(libc::SYS_ptrace, request, tid, address, data) as c_int }
}

/// It does not stop the thread.
pub fn seize(tid: u32) -> io::Result<()> {
    checked(request(libc::PTRACE_SEIZE, tid, 0, OPTIONS as usize)).map(drop)
}

pub fn interrupt(tid: u32) {
    request(libc::PTRACE_INTERRUPT, tid, 0, 0);
}

/// `signal` is delivered, unless it is 0.
pub fn resume(tid: u32, signal: c_int, stops_at_calls: bool) {
    request(if stops_at_calls { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT }, tid, 0, signal as usize);
}

/// Leaves the thread stopped until the program is continued.
pub fn listen(tid: u32) {
    request(libc::PTRACE_LISTEN, tid, 0, 0);
}

/// The descriptor in whose name the pending signal was sent, if it was.
pub fn signalling_descriptor(tid: u32) -> Option<u64> {
    const POLL_CODES: std::ops::RangeInclusive<c_int> = 1..=6;
    const CODE: usize = 2;
    const DESCRIPTOR: usize = 6;
    // SAFETY: it writes one `siginfo_t`, which is this long.
    let info = unsafe { sys::filled(|info: *mut [c_int; 32]| request(libc::PTRACE_GETSIGINFO, tid, 0, info as usize)) };
    info.ok().filter(|info| POLL_CODES.contains(&info[CODE])).map(|info| info[DESCRIPTOR] as u64)
}

/// The news is left in place: if we died after taking it, the kernel would drop the thread's signal.
pub fn next_change() -> Option<(u32, Change)> {
    // SAFETY: it writes one `siginfo_t`, whose fields are those of `SIGCHLD`.
    let (tid, code, status) = unsafe {
        let info = sys::filled(|info| libc::waitid(libc::P_ALL, 0, info, ANY_CHANGE | libc::WNOWAIT)).ok()?;
        (info.si_pid(), info.si_code, info.si_status())
    };
    let change = match (code, status >> 8, status & 0xff) {
        (libc::CLD_STOPPED, ..) => Change::Other,
        (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Change::Interrupted,
        (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, signal) => Change::JobStop(signal),
        (libc::CLD_TRAPPED, libc::PTRACE_EVENT_EXEC, _) => Change::Exec,
        (libc::CLD_TRAPPED, _, signal) if signal == libc::SIGTRAP | 0x80 => Change::Call,
        (libc::CLD_TRAPPED, _, signal) => Change::Signal(signal),
        _ => Change::Ended,
    };
    (tid != 0).then_some((tid as u32, change))
}

/// Takes the news of a stop. Should we die now, its signal is not delivered.
pub fn take_stop(tid: u32) {
    take(tid, ANY_CHANGE & !libc::WEXITED);
}

/// Takes the news of an end, which only then reaches the process's parent.
pub fn take_end(tid: u32) {
    take(tid, ANY_CHANGE);
}

fn take(tid: u32, options: c_int) {
    // SAFETY: it writes one `siginfo_t`.
    let _ = unsafe { sys::filled(|info| libc::waitid(libc::P_PID, tid, info, options)) };
}
