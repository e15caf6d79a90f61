//! Sharing signals with the program.
//!
//! We need our signal to arrive always, and faults to reach our guard first. The program must still see what it would
//! see without us, so libc's functions for actions, masks, waits and signal stacks are replaced by ones that keep the
//! program's view apart from the kernel's.

mod actions;
mod masks;
mod stack;
mod waits;

use core::ffi::{c_int, c_void};

use libc::{siginfo_t, sigset_t, ucontext_t};
use walk::session::SIGNAL;

pub use actions::{install, reclaim_fault_handler};
pub use masks::{View, after_fork};
pub use stack::{Replaced, lend_stack, take_stack_back};

use crate::sampler::Trigger;
use crate::thread::Thread;
use crate::{arch, process, sys};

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
    let thread = Thread::current();
    match (sender(info), thread) {
        (Sender::Clock(trigger), Some(thread)) => {
            let errno = sys::errno();
            // SAFETY: our signal is blocked while its handler runs.
            unsafe { &mut *thread.sampler.get() }.on_signal(trigger, context, first_word(&context.uc_sigmask));
            sys::set_errno(errno);
        }
        (Sender::Release, Some(thread)) if !thread.view.blocks() => {
            if let Some(mut held) = thread.view.take_held() {
                thread.view.release_held();
                deliver(&mut held, context);
            }
        }
        (Sender::Program, Some(thread)) if thread.view.blocks() => thread.view.hold(info),
        (Sender::Program, _) => deliver(info, context),
        (Sender::Clock(_) | Sender::Release, _) => {}
    }
}

/// Gives one of the program's own signals to its handler, if it has one, under the mask that the kernel would set.
fn deliver(info: &mut siginfo_t, context: &mut ucontext_t) {
    let action = actions::take_for_delivery(SIGNAL);
    if action.has_handler() {
        let itself = if action.flags & libc::SA_NODEFER == 0 { bit(SIGNAL) } else { 0 };
        sys::change_mask(libc::SIG_SETMASK, first_word(&context.uc_sigmask) | action.mask | itself);
        call(action.handler, SIGNAL, info, context);
    }
}

/// Runs under the mask and on the stack that the program chose for its own handler.
extern "C" fn on_fault(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    let is_fault = info.si_code > 0;
    if is_fault && arch::recover_from_fault(context) {
        return;
    }
    let action = actions::take_for_delivery(signal);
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

/// Runs a call that starts another program, which inherits the kernel's view of our signals, under the program's own.
pub fn with_programs_view<T>(start: impl FnOnce() -> T) -> T {
    if process::current().is_none() {
        return start();
    }
    let blocks = Thread::current().is_some_and(|thread| thread.view.blocks());
    let mask = blocks.then(|| sys::change_mask(libc::SIG_BLOCK, bit(SIGNAL)));
    // Ignoring faults for real would disarm the guard under other threads, so only our signal is passed on so.
    let ignores = actions::programs(SIGNAL).handler == libc::SIG_IGN;
    if ignores {
        actions::set_real_disposition(SIGNAL, libc::SIG_IGN);
    }
    let result = start();
    let errno = sys::errno();
    if ignores {
        actions::reinstall(SIGNAL);
    }
    if mask.is_some_and(|mask| mask & bit(SIGNAL) == 0) {
        sys::change_mask(libc::SIG_UNBLOCK, bit(SIGNAL));
    }
    sys::set_errno(errno);
    result
}
