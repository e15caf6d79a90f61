//! The handler for our signals in a preloaded agent.

use core::ffi::c_int;

use libc::{siginfo_t, ucontext_t};
use protocol::session::SIGNAL;

use super::sender::{Sender, sender};
use super::{fallback, pending};
use crate::actions::{self, deliver};
use crate::sys::{self, bit, first_word, set_first_word};
use crate::thread::Thread;
use crate::{arch, triggers};

pub fn install() {
    actions::install(on_signal);
    if actions::program_handles_signal() {
        fallback::engage();
    }
}

/// Runs with every signal blocked but faults.
extern "C" fn on_signal(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    let sender = sender(info);
    let is_programs = matches!(sender, Sender::Program);
    let thread = arch::has_libc_thread_pointer().then(Thread::current).flatten();
    let Some(thread) = thread.filter(|_| signal == SIGNAL || !is_programs) else {
        if is_programs {
            deliver(info, context);
        }
        return;
    };
    let mask = first_word(&context.uc_sigmask);
    thread.view.notice(mask);
    match sender {
        Sender::Clock(clock) => sys::keeping_errno(|| {
            triggers::on_clock(thread, clock, context).into_iter().for_each(|wait| wait.resume(context))
        }),
        Sender::Program if !thread.view.blocks() => return deliver(info, context),
        // This one has bypassed `pthread_kill`. A runtime that sends it so, like Go, also unblocks it behind our back.
        Sender::Program if info.si_code == libc::SI_TKILL && actions::programs(SIGNAL).has_handler() => {
            return deliver(info, context);
        }
        // A `signalfd` reads only what the kernel holds.
        Sender::Program if pending::has_descriptor() => {
            sys::keeping_errno(fallback::engage);
            pending::make_block_real(thread);
            pending::requeue(info);
            return set_first_word(&mut context.uc_sigmask, mask | bit(SIGNAL));
        }
        Sender::Program => pending::hold(&thread.view, info),
        Sender::Release => {}
    }
    // Also after a sample, since the kernel drops a release that finds one pending.
    if (signal == SIGNAL || mask & bit(SIGNAL) == 0)
        && !thread.view.blocks()
        && let Some(mut held) = thread.view.take_held()
    {
        thread.view.release_held();
        deliver(&mut held, context);
    }
}
