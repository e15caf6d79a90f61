//! libc's functions for signal masks. They block our signal only in the thread's [view](crate::thread::View), for as
//! long as the clocks send it.

use core::ffi::c_int;

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t};
use protocol::session::SIGNAL;

use super::pending;
use crate::sys::{self, bit, first_word, set_first_word};
use crate::thread::Thread;
use crate::{libc_next, timer};

const OURS: u64 = bit(SIGNAL);
/// The last two are libc's own.
const NEVER_BLOCKED: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP) | bit(32) | bit(33);

/// Blocks or unblocks one signal, and tells whether it was blocked.
pub fn change_one(how: c_int, signal: c_int) -> Option<bool> {
    // SAFETY: all zeros is an empty set, and the calls touch only these two.
    unsafe {
        let [mut set, mut old]: [sigset_t; 2] = core::mem::zeroed();
        (libc::sigaddset(&mut set, signal) == 0 && sigprocmask(how, &set, &mut old) == 0).then_some(())?;
        Some(libc::sigismember(&old, signal) == 1)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // A block from before the fallback stays in the view until it ends. Go may have lifted it by a raw call, which we
    // cannot see, and would wait for ever if we then made it real.
    let Some(Thread { view, .. }) = Thread::current().filter(|it| !timer::uses_fallback() || it.view.blocks()) else {
        // SAFETY: the program's own arguments.
        return unsafe { libc_next::pthread_sigmask(how, new, old) };
    };
    // SAFETY: the program's set is null or valid. All zeros is an empty set.
    let (mut real, mut real_old): (_, sigset_t) = unsafe { (new.as_ref().copied(), core::mem::zeroed()) };
    let asked = real.as_ref().map(first_word);
    let asks_block = how != SIG_UNBLOCK && asked.is_some_and(|asked| asked & OURS != 0);
    // A handler's mask may have blocked it for real, until the handler returns. The view must not outlast that.
    let before = (asks_block || view.blocks()).then(|| sys::change_mask(SIG_BLOCK, 0));
    before.iter().for_each(|&before| view.notice(before));
    let blocks_in_view = asks_block && before.is_some_and(|before| before & OURS == 0);
    if let Some(set) = real.as_mut().filter(|_| blocks_in_view) {
        set_first_word(set, first_word(set) & !OURS);
    }
    // A handler that the change lets in may change the mask itself, so the old view is read first.
    let was_blocked = view.blocks();
    let companions = view.companions();
    match (how, asked) {
        (SIG_UNBLOCK, Some(asked)) if was_blocked => view.set_companions(companions & !asked),
        (SIG_SETMASK, Some(asked)) if was_blocked => view.set_companions(companions & asked),
        _ => {}
    }
    let real = real.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: our own copies.
    let error = unsafe { libc_next::pthread_sigmask(how, real, &mut real_old) };
    if error != 0 {
        return error;
    }
    let real_old = first_word(&real_old);
    // SAFETY: the program's set is null or valid.
    if let Some(old) = unsafe { old.as_mut() } {
        set_first_word(old, if was_blocked { real_old | OURS } else { real_old });
    }
    match (how, asked) {
        (_, Some(asked)) if blocks_in_view && !was_blocked => {
            view.set_companions(asked & !real_old & !OURS & !NEVER_BLOCKED);
            view.set_blocks(true);
        }
        (SIG_UNBLOCK, Some(asked)) if asked & OURS != 0 => view.set_blocks(false),
        (SIG_SETMASK, Some(_)) if !asks_block => view.set_blocks(false),
        _ => {}
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's own arguments.
    match unsafe { pthread_sigmask(how, new, old) } {
        0 => 0,
        error => {
            sys::set_errno(error);
            -1
        }
    }
}

/// The BSD calls, which `dash` uses. Their masks hold the first 32 signals.
fn change_low_signals(how: c_int, mask: c_int) -> c_int {
    // SAFETY: all zeros is an empty set, and the call touches only these two.
    unsafe {
        let [mut set, mut old]: [sigset_t; 2] = core::mem::zeroed();
        set_first_word(&mut set, (mask as u32).into());
        if sigprocmask(how, &set, &mut old) == 0 { first_word(&old) as c_int } else { -1 }
    }
}

#[unsafe(no_mangle)]
extern "C" fn sigsetmask(mask: c_int) -> c_int {
    change_low_signals(SIG_SETMASK, mask)
}

#[unsafe(no_mangle)]
extern "C" fn sigblock(mask: c_int) -> c_int {
    change_low_signals(SIG_BLOCK, mask)
}

#[unsafe(no_mangle)]
extern "C" fn siggetmask() -> c_int {
    change_low_signals(SIG_BLOCK, 0)
}

#[unsafe(no_mangle)]
extern "C" fn sighold(signal: c_int) -> c_int {
    change_one(SIG_BLOCK, signal).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sigrelse(signal: c_int) -> c_int {
    change_one(SIG_UNBLOCK, signal).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigpending(set: *mut sigset_t) -> c_int {
    // SAFETY: the program's own argument.
    let result = unsafe { libc_next::sigpending(set) };
    if let Some(thread) = Thread::current().filter(|_| result == 0) {
        // SAFETY: the call has just filled it in.
        let set = unsafe { &mut *set };
        let is_pending = thread.view.has_held() || (first_word(set) & OURS != 0 && pending::sift(&thread.view));
        set_first_word(set, first_word(set) & !OURS | if is_pending { OURS } else { 0 });
    }
    result
}
