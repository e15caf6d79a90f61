//! Keeping the program's own `SIGURG` apart from ours while both are on their way.
//!
//! The kernel has room for one pending instance a thread, so one of ours can swallow one of the program's. And a
//! `signalfd` reads only what the kernel holds, which a signal that we hold back is not.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use libc::{siginfo_t, sigset_t};
use protocol::session::SIGNAL;

use super::fallback;
use super::sender::{Sender, sender};
use crate::sys::{self, bit, first_word};
use crate::thread::{HELD_FOR_PROCESS, Thread, View, send_release};
use crate::{actions, libc_next, process, timer};

static HAS_DESCRIPTOR: AtomicBool = AtomicBool::new(false);

/// Whether the program has made a `signalfd` that reads our signal.
pub fn has_descriptor() -> bool {
    HAS_DESCRIPTOR.load(SeqCst)
}

/// Keeps a signal that has reached a thread which blocks it. One for the process goes on to a thread that does not.
pub fn hold(view: &View, info: &siginfo_t) {
    if info.si_code == libc::SI_TKILL {
        return view.held.put(info);
    }
    HELD_FOR_PROCESS.put(info);
    if let Some(thread) = Thread::all().find(|thread| thread.view.accepts()) {
        send_release(thread.tid.load(SeqCst));
    }
}

/// Ignoring a signal discards a pending one.
pub fn discard() {
    if timer::uses_fallback() {
        actions::set_real_disposition(SIGNAL, libc::SIG_IGN);
        actions::reinstall(SIGNAL);
    }
    discard_held();
}

fn discard_held() {
    HELD_FOR_PROCESS.take();
    Thread::all().for_each(|thread| _ = thread.view.held.take());
}

/// A child starts with no signal pending.
///
/// # Safety
/// The caller must be a forked child's only thread.
pub unsafe fn after_fork() {
    // SAFETY: the caller vouches for it.
    unsafe { HELD_FOR_PROCESS.abandon() };
    discard_held();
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
        if info.si_code == libc::SI_TKILL && !has_descriptor() { hold(view, info) } else { requeue(info) }
    }
    view.release_held();
    programs[0].is_some() || view.has_held()
}

/// Makes the signals that we hold pending in the kernel. Our signal must be really blocked. If there are any, no
/// clock may be sending it, or a sample could take their place.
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

/// If the calling thread blocks our signal only in its view, blocks it for real. No clock may be sending it.
pub fn make_block_real(Thread { view, .. }: &Thread) {
    if view.blocks() {
        view.notice(sys::change_mask(libc::SIG_BLOCK, 0));
    }
    if view.blocks() {
        sys::change_mask(libc::SIG_BLOCK, bit(SIGNAL));
        if process::is_own() {
            give_to_kernel(view);
        }
        view.set_blocks(false);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signalfd(file: c_int, set: *const sigset_t, flags: c_int) -> c_int {
    // SAFETY: the program's own arguments.
    let result = unsafe { libc_next::signalfd(file, set, flags) };
    // SAFETY: the kernel has just read the set.
    if result >= 0 && first_word(unsafe { &*set }) & bit(SIGNAL) != 0 {
        // Most such sets simply name every signal, so the clocks keep this one until it really comes.
        HAS_DESCRIPTOR.store(true, SeqCst);
        if let Some(thread) = Thread::current().filter(|thread| thread.view.blocks() && thread.view.has_held()) {
            sys::keeping_errno(fallback::engage);
            make_block_real(thread);
        }
    }
    result
}

/// Leaves our signal with a thread, which finds it at the next one that arrives, be that a sample.
fn post(signal: c_int, receiver: impl FnOnce() -> Option<&'static Thread>) -> Option<c_int> {
    let is_ours = signal == SIGNAL && !has_descriptor() && process::is_own();
    let thread = is_ours.then(receiver)??;
    Thread::current().iter().for_each(|caller| caller.view.notice(sys::change_mask(libc::SIG_BLOCK, 0)));
    if timer::uses_fallback() && !thread.view.blocks() {
        return None;
    }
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
unsafe extern "C" fn coresample_old_pthread_kill(id: libc::pthread_t, signal: c_int) -> c_int {
    // SAFETY: the program's own arguments.
    post(signal, || Thread::with_id(id))
        .unwrap_or_else(|| unsafe { libc_next::coresample_old_pthread_kill(id, signal) })
}

#[unsafe(no_mangle)]
extern "C" fn raise(signal: c_int) -> c_int {
    // SAFETY: the program's own argument.
    post(signal, Thread::current).unwrap_or_else(|| unsafe { libc_next::raise(signal) })
}
