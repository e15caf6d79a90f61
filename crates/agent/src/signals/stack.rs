//! The signal stack. Samples are taken on one, so that they need no room on a small or nearly full thread stack.
//!
//! A thread has only one. Ours serves unless the program gives one that is large enough for its own handlers with a
//! sample on top. The program is always told of its own.

use core::ffi::c_int;
use core::ptr;

use libc::{SS_DISABLE, SS_ONSTACK, stack_t};

use crate::thread::{SIGNAL_STACK_BYTES, Thread};
use crate::{libc_next, process, sys};

const NONE: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

/// Three signal frames with the largest register files, and our handler.
fn enough_bytes() -> usize {
    const AT_MINSIGSTKSZ: u64 = 51;
    const LEAST_FRAME_BYTES: usize = 12 << 10;
    const HANDLER_BYTES: usize = 12 << 10;
    // SAFETY: it has no preconditions. Older kernels do not tell.
    let frame_bytes = sys::keeping_errno(|| unsafe { libc::getauxval(AT_MINSIGSTKSZ) }) as usize;
    (3 * frame_bytes.max(LEAST_FRAME_BYTES) + HANDLER_BYTES).min(SIGNAL_STACK_BYTES)
}

fn is_ours(thread: &Thread, stack: &stack_t) -> bool {
    stack.ss_sp == thread.signal_stack().ss_sp
}

/// Installs ours, unless the calling thread has a good one.
pub fn lend_stack() {
    Thread::current().into_iter().for_each(lend_stack_to_caller);
}

fn lend_stack_to_caller(thread: &Thread) {
    // SAFETY: ours belongs to this thread until it is taken back.
    unsafe {
        if let Ok(theirs) = sys::swap_signal_stack(None)
            && theirs.ss_size < enough_bytes()
        {
            thread.replaced_stack.set(&theirs);
            let _ = sys::swap_signal_stack(Some(&thread.signal_stack()));
        }
    }
}

/// False if the thread is running on ours, which then cannot go to another.
pub fn take_stack_back(thread: &Thread) -> bool {
    let theirs = thread.replaced_stack.get().unwrap_or(NONE);
    thread.replaced_stack.set(&NONE);
    // SAFETY: it is the stack that the program gave, or none.
    unsafe {
        sys::swap_signal_stack(None)
            .is_ok_and(|now| !is_ours(thread, &now) || sys::swap_signal_stack(Some(&theirs)).is_ok())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    let Some(thread) = Thread::current().filter(|_| process::is_own()) else {
        // SAFETY: the program's own arguments.
        return unsafe { libc_next::sigaltstack(new, old) };
    };
    // The kernel judges the new stack, and no signal may land on it before ours is back.
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    // SAFETY: the program's own arguments, each null or valid.
    let result = unsafe { sys::swap_signal_stack(new.as_ref()) }.map(|mut previous| {
        if is_ours(thread, &previous) {
            let on_stack = previous.ss_flags & SS_ONSTACK;
            let replaced = thread.replaced_stack.get();
            previous = replaced.map_or(NONE, |stack| stack_t { ss_flags: stack.ss_flags | on_stack, ..stack });
        }
        lend_stack_to_caller(thread);
        previous
    });
    sys::change_mask(libc::SIG_SETMASK, mask);
    match result {
        // SAFETY: the program's buffer.
        Ok(previous) if !old.is_null() => unsafe { old.write(previous) },
        Ok(_) => {}
        Err(error) => sys::set_errno(error),
    }
    if result.is_ok() { 0 } else { -1 }
}
