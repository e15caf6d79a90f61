//! Job control. The shell watches the waiter, so that must be stopped exactly while the program is.
//!
//! The waiter blocks the stop signals like all others, since the program may ignore or handle them. The recorder, as the
//! program's parent, sees what really happens and makes the waiter follow.

use std::ffi::c_int;
use std::ptr;

use super::signals::{self, Received};
use crate::process::procfs::Stat;
use crate::sys;

/// The recorder's hold on the waiter.
pub struct Mirror {
    waiter: u32,
    is_stopped: bool,
}

impl Mirror {
    pub fn new(waiter: u32) -> Self {
        Self { waiter, is_stopped: false }
    }

    /// `stop` is the signal that has stopped the program, if it is stopped.
    pub fn show(&mut self, stop: Option<c_int>) {
        let was_stopped = std::mem::replace(&mut self.is_stopped, stop.is_some());
        // If the waiter was killed, its pid may be another's by now.
        if std::os::unix::process::parent_id() != self.waiter {
            return;
        }
        match stop {
            Some(libc::SIGSTOP) => signals::send(self.waiter, libc::SIGSTOP),
            // A real-time signal carries it, because that cannot merge with one from the terminal.
            Some(signal) => signals::queue(self.waiter, libc::SIGRTMAX(), signal as usize),
            None if was_stopped => signals::send(self.waiter, libc::SIGCONT),
            None => {}
        }
    }
}

/// Takes the news that a child has stopped, by which signal, or has continued.
pub fn take_change(child: libc::pid_t) -> Option<Option<c_int>> {
    let options = libc::WSTOPPED | libc::WCONTINUED | libc::WNOHANG;
    // SAFETY: it writes one `siginfo_t`, whose fields are those of `SIGCHLD`.
    unsafe {
        let info = sys::filled(|info| libc::waitid(libc::P_PID, child as u32, info, options)).ok()?;
        (info.si_pid() != 0).then(|| (info.si_code == libc::CLD_STOPPED).then(|| info.si_status()))
    }
}

/// For the waiter: acts on a signal from the recorder.
pub fn follow(program: u32, received: Received) {
    if received.signal == libc::SIGRTMAX() {
        stop_like(program, received.value as c_int);
    }
}

/// Stops this process by a signal that it blocks, unless the program has been continued in the meantime.
pub fn stop_like(program: u32, signal: c_int) {
    // Made pending first: a `SIGCONT` before this shows in the program's state, and one after it cancels the signal.
    signals::send(std::process::id(), signal);
    if !is_stopped(program) {
        return signals::discard(signal);
    }
    for how in [libc::SIG_UNBLOCK, libc::SIG_BLOCK] {
        // SAFETY: it reads one set.
        unsafe { libc::sigprocmask(how, &signals::set_of([signal]), ptr::null_mut()) };
    }
}

fn is_stopped(pid: u32) -> bool {
    Stat::of_process(pid).is_some_and(|stat| stat.state.eq_ignore_ascii_case(&b't'))
}
