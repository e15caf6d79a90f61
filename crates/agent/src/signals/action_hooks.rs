//! libc's functions for setting actions. For the signals that we handle, they set the [program's own](crate::actions).

use core::ffi::c_int;
use core::ptr;

use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SIG_ERR, SIG_IGN, sighandler_t};
use protocol::session::SIGNAL;

use super::{fallback, masks, pending};
use crate::actions::{self, Action, programs};
use crate::sys::{self, bit};
use crate::thread::Thread;
use crate::{libc_next, process};

const SIG_HOLD: sighandler_t = 2;

fn is_shared(signal: c_int) -> bool {
    actions::is_shared(signal) && process::current().is_some()
}

/// Replaces the program's action and returns the old one.
fn swap(signal: c_int, new: Option<Action>) -> Action {
    let is_own_process = process::is_own();
    let old = actions::swap(signal, new, is_own_process);
    if signal == SIGNAL && new.is_some() && is_own_process {
        if programs(SIGNAL).has_handler() {
            sys::keeping_errno(fallback::engage);
            Thread::current().into_iter().for_each(pending::make_block_real);
        } else {
            pending::discard();
        }
    }
    old
}

fn swap_handler(signal: c_int, handler: sighandler_t, flags: c_int, mask: u64) -> sighandler_t {
    swap(signal, Some(Action { handler, flags, mask })).handler
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the program's own arguments, each null or valid. They may be the same, so `new` is read first.
    unsafe {
        if !is_shared(signal) {
            return libc_next::sigaction(signal, new, old);
        }
        let previous = swap(signal, new.as_ref().map(Action::from_c));
        if !old.is_null() {
            old.write(previous.to_c());
        }
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if is_shared(signal) && handler != SIG_ERR {
        return swap_handler(signal, handler, if actions::interrupts(signal) { 0 } else { SA_RESTART }, bit(signal));
    }
    // SAFETY: the program's own arguments.
    unsafe { libc_next::signal(signal, handler) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if is_shared(signal) && handler != SIG_ERR {
        return swap_handler(signal, handler, SA_RESETHAND | SA_NODEFER, 0);
    }
    // SAFETY: the program's own arguments.
    unsafe { libc_next::sysv_signal(signal, handler) }
}

macro_rules! aliases {
    ($($alias:ident => $function:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $alias(number: c_int, handler: sighandler_t) -> sighandler_t {
            // SAFETY: the program's own arguments.
            unsafe { $function(number, handler) }
        }
    )*};
}

aliases!(bsd_signal => signal, ssignal => signal, __sysv_signal => sysv_signal);

#[unsafe(no_mangle)]
unsafe extern "C" fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if !is_shared(signal) {
        // SAFETY: the program's own arguments.
        return unsafe { libc_next::sigset(signal, handler) };
    }
    let holds = handler == SIG_HOLD;
    let old = if holds { programs(signal).handler } else { swap_handler(signal, handler, 0, 0) };
    let was_blocked = masks::change_one(if holds { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, signal);
    if was_blocked == Some(true) { SIG_HOLD } else { old }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigignore(signal: c_int) -> c_int {
    // SAFETY: a valid action.
    unsafe { sigaction(signal, &Action { handler: SIG_IGN, ..Action::default() }.to_c(), ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn siginterrupt(signal: c_int, interrupts: c_int) -> c_int {
    if !is_shared(signal) {
        // SAFETY: the program's own arguments.
        return unsafe { libc_next::siginterrupt(signal, interrupts) };
    }
    actions::set_interrupts(signal, interrupts != 0);
    0
}
