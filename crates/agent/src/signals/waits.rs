//! Calls that wait for a signal, or under a mask of their own. They must see the program's signals and never ours.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;

use libc::{epoll_event, fd_set, nfds_t, pollfd, siginfo_t, sigset_t, timespec};
use protocol::session::SIGNAL;

use super::pending;
use super::sender::{Sender, sender};
use super::sleeps::undisturbed;
use crate::sys::{self, bit, first_word, set_first_word};
use crate::thread::{Thread, View};
use crate::{actions, libc_next, process, timer};

#[unsafe(no_mangle)]
unsafe extern "C" fn sigtimedwait(set: *const sigset_t, info: *mut siginfo_t, timeout: *const timespec) -> c_int {
    // SAFETY: the program's set is null or valid.
    let names_ours = unsafe { set.as_ref() }.is_some_and(|set| first_word(set) & bit(SIGNAL) != 0);
    let Some(Thread { view, .. }) = Thread::current().filter(|_| names_ours) else {
        // SAFETY: the program's own arguments.
        return undisturbed(move || unsafe { libc_next::sigtimedwait(set, info, timeout) });
    };
    view.waiting.store(true, SeqCst);
    // Really blocked, so that none can slip in just before the wait begins.
    let found = sys::with_blocked(bit(SIGNAL), || {
        loop {
            if let Some(mut held) = view.take_held() {
                // libc reports a signal from `raise` as one from `kill`.
                held.si_code = if held.si_code == libc::SI_TKILL { libc::SI_USER } else { held.si_code };
                return Some(held);
            }
            // SAFETY: the program's own arguments, and a `siginfo_t`, for which all zeros is valid.
            let (signal, found) = unsafe {
                let mut found = core::mem::zeroed();
                (undisturbed(|| libc_next::sigtimedwait(set, &mut found, timeout)), found)
            };
            if signal != SIGNAL || matches!(sender(&found), Sender::Program) {
                return (signal > 0).then_some(found);
            }
        }
    });
    view.waiting.store(false, SeqCst);
    let Some(found) = found else { return -1 };
    if !info.is_null() {
        // SAFETY: the program's buffer.
        unsafe { info.write(found) };
    }
    found.si_signo
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigwaitinfo(set: *const sigset_t, info: *mut siginfo_t) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { sigtimedwait(set, info, ptr::null()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigwait(set: *const sigset_t, signal: *mut c_int) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe {
        loop {
            match sigtimedwait(set, ptr::null_mut(), ptr::null()) {
                -1 if sys::errno() == libc::EINTR => {}
                -1 => return sys::errno(),
                found => {
                    signal.write(found);
                    return 0;
                }
            }
        }
    }
}

/// Runs a wait whose mask may let in a signal that the program otherwise blocks.
fn under_mask(mask: Option<&sigset_t>, wait: impl FnOnce(*const sigset_t) -> c_int) -> c_int {
    let mut real = mask.copied();
    if let Some(real) = real.as_mut().filter(|_| timer::is_emulated()) {
        set_first_word(real, first_word(real) | bit(timer::signal()));
    }
    let wait = || undisturbed(|| wait(real.as_ref().map_or(ptr::null(), ptr::from_ref)));
    let lets_in = mask.is_some_and(|mask| first_word(mask) & bit(SIGNAL) == 0);
    let Some(thread) = Thread::current().filter(|_| lets_in) else { return wait() };
    let real_mask = sys::change_mask(libc::SIG_BLOCK, 0);
    thread.view.notice(real_mask);
    if real_mask & bit(SIGNAL) == 0 || timer::uses_fallback() || !process::is_own() {
        return unblocked(&thread.view, wait);
    }
    // A handler's mask keeps samples pending, up to the last instant, and they would end the wait.
    thread.unsampled(|| {
        pending::sift(&thread.view);
        unblocked(&thread.view, wait)
    })
}

/// Runs a wait during which the program does not block our signal.
fn unblocked(view: &View, wait: impl FnOnce() -> c_int) -> c_int {
    if !view.blocks() {
        return wait();
    }
    let unblocked_wait = || {
        view.set_blocks(false);
        let result = wait();
        view.set_blocks(true);
        result
    };
    // A sample that is kept pending would end the wait too, so that is risked only when it is to end anyway.
    if view.has_held() && actions::programs(SIGNAL).has_handler() {
        sys::with_blocked(bit(SIGNAL), unblocked_wait)
    } else {
        unblocked_wait()
    }
}

macro_rules! waits_under_mask {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type,)* mask: *const sigset_t) -> c_int {
            // SAFETY: the program's own arguments; its mask is null or valid.
            unsafe { under_mask(mask.as_ref(), |mask| libc_next::$name($($argument,)* mask)) }
        }
    )*};
}

waits_under_mask! {
    sigsuspend();
    ppoll(files: *mut pollfd, count: nfds_t, timeout: *const timespec);
    pselect(count: c_int, read: *mut fd_set, write: *mut fd_set, error: *mut fd_set, timeout: *const timespec);
    epoll_pwait(epoll: c_int, events: *mut epoll_event, count: c_int, timeout: c_int);
    epoll_pwait2(epoll: c_int, events: *mut epoll_event, count: c_int, timeout: *const timespec);
}

/// What `ppoll` becomes under `_FORTIFY_SOURCE`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __ppoll_chk(
    files: *mut pollfd,
    count: nfds_t,
    timeout: *const timespec,
    mask: *const sigset_t,
    files_bytes: usize,
) -> c_int {
    // SAFETY: the program's own arguments; its mask is null or valid.
    unsafe { under_mask(mask.as_ref(), |mask| libc_next::__ppoll_chk(files, count, timeout, mask, files_bytes)) }
}
