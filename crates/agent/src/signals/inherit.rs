//! What new threads and programs inherit: the program's mask, actions and pending signals, and none of ours.

use core::ffi::c_int;

use protocol::session::SIGNAL;

use super::pending;
use crate::sys::{self, bit};
use crate::thread::Thread;
use crate::{actions, process, timer};

/// Runs a call that starts a thread or a program, which inherits the kernel's mask, under the program's own.
pub fn with_programs_mask<T>(start: impl FnOnce() -> T) -> T {
    let Some(Thread { view, .. }) = Thread::current().filter(|thread| thread.view.blocks()) else { return start() };
    view.notice(sys::change_mask(libc::SIG_BLOCK, 0));
    if view.blocks() { sys::with_blocked(bit(SIGNAL), start) } else { start() }
}

/// Runs a call that starts another program, which inherits the kernel's view of our signals, under the program's own.
pub fn with_programs_view<T>(start: impl FnOnce() -> T) -> T {
    // Ignoring faults for real would disarm the guard under other threads, so only our signal is passed on so.
    let ignores =
        process::current().is_some() && actions::programs(SIGNAL).handler == libc::SIG_IGN && actions::is_in_force();
    if ignores {
        actions::set_real_disposition(SIGNAL, libc::SIG_IGN);
    }
    let result = with_programs_mask(start);
    if ignores {
        actions::reinstall(SIGNAL);
    }
    result
}

/// Pending signals outlast `exec`: the program's must, and ours must not. Call it within [`with_programs_view`].
pub fn around_exec(has_agent: bool, exec: impl FnOnce() -> c_int) -> c_int {
    let Some(thread) = Thread::current().filter(|_| process::is_own()) else { return exec() };
    let is_blocked = sys::change_mask(libc::SIG_BLOCK, 0) & bit(SIGNAL) != 0;
    let hand_over = || {
        if is_blocked {
            pending::give_to_kernel(&thread.view);
        }
        exec()
    };
    // Linux drops a timer's pending signal at `exec`. An emulator may not, and the fallback signal would kill.
    if timer::uses_fallback() {
        return thread.unsampled(hand_over);
    }
    // A sample may still come on the way into the call. It could swallow the program's signal, and only another agent
    // would know it for what it is.
    if is_blocked && (!has_agent || pending::sift(&thread.view)) { thread.unsampled(hand_over) } else { hand_over() }
}
