//! Sharing signals with the program.
//!
//! We need our signal to arrive always, and faults to reach our guard first. The program must still see what it would
//! see without us, so libc's functions for actions, masks, waits and signal stacks are replaced by ones that keep the
//! program's view apart from the kernel's.

mod actions;
mod masks;
mod pending;
mod stack;
mod waits;

use core::ffi::{c_int, c_void};

use libc::{siginfo_t, sigset_t, ucontext_t};
use walk::session::SIGNAL;

pub use actions::{hand_back, install, reclaim_fault_handler, reclaim_handler, take_over};
pub use masks::{View, after_fork};
pub use stack::{Replaced, lend_stack, take_stack_back};

use crate::sampler::Trigger;
use crate::thread::Thread;
use crate::{arch, late, process, sys};

/// The value that our timers' signals carry.
pub const TIMER_VALUE: usize = 0xc05a_71c4_c05a_71c4;
/// The code of a signal that a descriptor sends, as perf events do.
const POLL_IN: c_int = 1;

pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// The kernel looks only at the first word of a set.
fn first_word(set: &sigset_t) -> u64 {
    // SAFETY: a set is an array of words.
    unsafe { *core::ptr::from_ref(set).cast() }
}

fn set_first_word(set: &mut sigset_t, word: u64) {
    // SAFETY: a set is an array of words.
    unsafe { *core::ptr::from_mut(set).cast() = word };
}

enum Sender {
    Clock(Trigger),
    /// One of the program's own signals was held back, and this thread may now take it.
    Release,
    Program,
}

fn sender(info: &siginfo_t) -> Sender {
    // SAFETY: this only reads a word of the structure.
    match (info.si_code, unsafe { info.si_value() }.sival_ptr as usize) {
        (POLL_IN, _) => Sender::Clock(Trigger::Perf),
        (libc::SI_TIMER, TIMER_VALUE) => Sender::Clock(Trigger::Tick),
        (masks::RELEASE_CODE, _) => Sender::Release,
        _ => Sender::Program,
    }
}

/// Runs with every signal blocked but faults.
extern "C" fn on_signal(_: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    let sender = sender(info);
    let mask = first_word(&context.uc_sigmask);
    let Some(thread) = (!late::is_late()).then(Thread::current).flatten() else {
        return match sender {
            Sender::Program => deliver(info, context),
            Sender::Clock(trigger) if late::is_late() => {
                let errno = sys::errno();
                late::on_clock(trigger, context, mask);
                sys::set_errno(errno);
            }
            _ => {}
        };
    };
    thread.view.notice(mask);
    match sender {
        Sender::Clock(trigger) => {
            let errno = sys::errno();
            // SAFETY: our signal is blocked while its handler runs.
            unsafe { &mut *thread.sampler.get() }.on_signal(trigger, context, mask);
            sys::set_errno(errno);
        }
        Sender::Program if !thread.view.blocks() => return deliver(info, context),
        Sender::Program if pending::has_descriptor() => {
            pending::step_aside(thread);
            pending::requeue(info);
            return set_first_word(&mut context.uc_sigmask, mask | bit(SIGNAL));
        }
        Sender::Program => thread.view.hold(info),
        Sender::Release => {}
    }
    // Also after a sample, since the kernel drops a release that finds one pending.
    if !thread.view.blocks()
        && let Some(mut held) = thread.view.take_held()
    {
        thread.view.release_held();
        deliver(&mut held, context);
    }
}

/// Gives one of the program's own signals to its handler, if it has one, under the mask that the kernel would set.
fn deliver(info: &mut siginfo_t, context: &mut ucontext_t) {
    let action = actions::take_for_delivery(SIGNAL, 0);
    if action.has_handler() {
        let itself = if action.flags & libc::SA_NODEFER == 0 { bit(SIGNAL) } else { 0 };
        sys::change_mask(libc::SIG_SETMASK, first_word(&context.uc_sigmask) | action.mask | itself);
        call(action.handler, SIGNAL, info, context);
    }
}

/// Runs under the mask and on the stack that the program chose for its own handler. Each level has its own
/// address: see [`actions`].
extern "C" fn on_fault<const LEVEL: usize>(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    let is_fault = info.si_code > 0;
    if is_fault && arch::recover_from_fault(context) {
        return;
    }
    let action = actions::take_for_delivery(signal, LEVEL);
    if action.has_handler() {
        call(action.handler, signal, info, context);
    } else if is_fault || action.handler == libc::SIG_DFL {
        // The signal is raised again as it was, and ends the process at the faulting instruction once we return.
        actions::set_real_disposition(signal, libc::SIG_DFL);
        sys::change_mask(libc::SIG_BLOCK, bit(signal));
        sys::send_to_thread(sys::tid(), info);
    }
}

fn call(handler: usize, signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    // SAFETY: the program gave this as a handler, and the kernel passes all three arguments to either kind.
    let handler: extern "C" fn(c_int, *mut siginfo_t, *mut c_void) = unsafe { core::mem::transmute(handler) };
    handler(signal, info, core::ptr::from_mut(context).cast());
}

/// Runs a call that starts a thread or a program, which inherits the kernel's mask, under the program's own.
pub fn with_programs_mask<T>(start: impl FnOnce() -> T) -> T {
    let Some(Thread { view, .. }) = Thread::current().filter(|thread| thread.view.blocks()) else { return start() };
    view.notice(sys::change_mask(libc::SIG_BLOCK, 0));
    if view.blocks() { waits::without_signal(start) } else { start() }
}

/// Runs a call that starts another program, which inherits the kernel's view of our signals, under the program's own.
pub fn with_programs_view<T>(start: impl FnOnce() -> T) -> T {
    // Ignoring faults for real would disarm the guard under other threads, so only our signal is passed on so.
    let ignores = process::current().is_some()
        && actions::programs(SIGNAL).handler == libc::SIG_IGN
        && sys::real_handler(SIGNAL) == Some(on_signal as *const () as usize);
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
    let is_blocked = || sys::change_mask(libc::SIG_BLOCK, 0) & bit(SIGNAL) != 0;
    let Some(thread) = Thread::current().filter(|_| process::is_own() && is_blocked()) else { return exec() };
    let hand_over = || {
        pending::give_to_kernel(&thread.view);
        exec()
    };
    // A sample may still come on the way into the call. It could swallow the program's signal, and only another agent
    // would know it for what it is.
    if !has_agent || pending::sift(&thread.view) { thread.unsampled(hand_over) } else { hand_over() }
}
