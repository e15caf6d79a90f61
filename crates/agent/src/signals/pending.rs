//! Keeping the program's own `SIGURG` apart from ours while both are on their way.
//!
//! The kernel has room for one pending instance a thread, so one of ours can swallow one of the program's. And a
//! `signalfd` reads only what the kernel holds, which a signal that we hold back is not.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use libc::{siginfo_t, sigset_t};
use walk::session::SIGNAL;

use super::{Sender, View, actions, bit, first_word, sender};
use crate::thread::Thread;
use crate::{libc_next, process, sys};

static HAS_DESCRIPTOR: AtomicBool = AtomicBool::new(false);

/// Whether the program has made a `signalfd` that reads our signal.
pub fn has_descriptor() -> bool {
    HAS_DESCRIPTOR.load(SeqCst)
}

/// Takes all that is pending, and returns what is the program's: at most one for the thread and one for the process.
fn drain() -> [Option<siginfo_t>; 2] {
    let mut programs = core::iter::from_fn(|| sys::take_pending(bit(SIGNAL)))
        .filter(|info| matches!(sender(info), Sender::Program))
        .fuse();
    [programs.next(), programs.next()]
}

/// Drops the samples that are pending, and tells whether one of the program's signals is. It must be really blocked.
pub fn sift(view: &View) -> bool {
    let programs = drain();
    for info in programs.iter().flatten() {
        // Given back to the kernel, one for this thread would be lost if a sample had just taken its place.
        if info.si_code == libc::SI_TKILL && !has_descriptor() { view.hold(info) } else { requeue(info) }
    }
    view.release_held();
    programs[0].is_some() || view.has_held()
}

/// Makes the signals that we hold pending in the kernel. Our signal must be really blocked. If there are any, the
/// thread must also be retired, or a sample could take their place.
pub fn give_to_kernel(view: &View) {
    drain().iter().chain(&[view.take_held(), view.take_held()]).flatten().for_each(requeue);
}

pub fn requeue(info: &siginfo_t) {
    if info.si_code == libc::SI_TKILL {
        sys::send_to_thread(sys::tid(), info);
    } else {
        sys::send_to_process(info);
    }
}

/// Leaves the signal to the program on a thread that blocks it, so that a `signalfd` can read it. The thread's time is
/// lost from here on. The caller must keep the signal really blocked.
pub fn step_aside(thread: &Thread) {
    thread.retire();
    give_to_kernel(&thread.view);
    thread.view.set_blocks(false);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signalfd(file: c_int, set: *const sigset_t, flags: c_int) -> c_int {
    // SAFETY: the program's own arguments.
    let result = unsafe { libc_next::signalfd(file, set, flags) };
    // SAFETY: the kernel has just read the set.
    if result >= 0 && first_word(unsafe { &*set }) & bit(SIGNAL) != 0 {
        // Most such sets simply name every signal, so sampling goes on until this one really comes.
        HAS_DESCRIPTOR.store(true, SeqCst);
        if let Some(thread) = Thread::current().filter(|thread| thread.view.blocks() && thread.view.has_held()) {
            let mask = sys::change_mask(libc::SIG_SETMASK, !0);
            step_aside(thread);
            sys::change_mask(libc::SIG_SETMASK, mask | bit(SIGNAL));
        }
    }
    result
}

/// Leaves our signal with a thread, which finds it at the next one that arrives, be that a sample.
fn post(signal: c_int, receiver: impl FnOnce() -> Option<&'static Thread>) -> Option<c_int> {
    let is_ours = signal == SIGNAL && !has_descriptor() && process::is_own();
    let thread = is_ours.then(receiver)??;
    Thread::current().iter().for_each(|caller| caller.view.notice(sys::change_mask(libc::SIG_BLOCK, 0)));
    let has_handler = actions::programs(SIGNAL).has_handler();
    thread.view.post(&sys::as_if_sent(SIGNAL, libc::SI_TKILL), thread.tid.load(SeqCst), has_handler);
    Some(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_kill(id: libc::pthread_t, signal: c_int) -> c_int {
    // SAFETY: the program's own arguments.
    post(signal, || Thread::with_id(id)).unwrap_or_else(|| unsafe { libc_next::pthread_kill(id, signal) })
}

#[unsafe(no_mangle)]
extern "C" fn raise(signal: c_int) -> c_int {
    // SAFETY: the program's own argument.
    post(signal, Thread::current).unwrap_or_else(|| unsafe { libc_next::raise(signal) })
}
