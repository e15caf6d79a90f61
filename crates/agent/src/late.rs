//! The *late* agent: one that a process loads while it runs, as the Python package makes it do, for one recording
//! after another.
//!
//! None of our hooks is reached then. So a thread of ours [discovers](discovery) the program's threads, and their masks
//! and signal stacks stay as the program sets them. Between recordings nothing of ours runs.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;

use libc::{siginfo_t, ucontext_t};
use protocol::session::SIGNAL;

use crate::discovery::{self, adopt_caller};
use crate::gate::{self, is_late};
use crate::signals::{Sender, fallback, sender};
use crate::thread::Thread;
use crate::triggers::{self, Clock, CutWait};
use crate::{actions, heap, process, sampler, sys, timer};

/// Starts sampling every thread, and returns 1 if that worked. Calls to this and to the next must not overlap.
#[unsafe(no_mangle)]
unsafe extern "C" fn coresample_join(session: *const c_char) -> c_int {
    if process::has_joined() && !is_late() {
        return 0;
    }
    coresample_leave();
    if !gate::become_late() {
        // SAFETY: the handler is a plain function, and we are never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
    }
    // SAFETY: the package passes a C string, and any earlier session has just been left.
    let Some(channel) = (unsafe { process::join_late(CStr::from_ptr(session).to_bytes()) }) else { return 0 };
    sampler::after_fork();
    if !actions::is_installed() {
        actions::install(on_signal);
    }
    reclaim_signal();
    sampler::describe_modules(channel);
    channel.await_interpreter();
    begin();
    heap::start_late(channel);
    1
}

/// Stops sampling. Perf events fire until the recorder has closed them.
#[unsafe(no_mangle)]
extern "C" fn coresample_leave() {
    if is_late() {
        heap::stop_late();
    }
    discovery::stop();
    end();
}

/// Puts our handler in front of one that the program has just set.
#[unsafe(no_mangle)]
extern "C" fn coresample_reclaim_signal() {
    gate::with_channel(|_| reclaim_signal());
}

/// Leaves our signal to the program, which is about to set a handler for it.
#[unsafe(no_mangle)]
extern "C" fn coresample_vacate_signal() {
    gate::with_channel(|_| fallback::engage());
}

/// No hook tells a late agent that the program has set an action for our signal.
fn reclaim_signal() {
    // In this order, since nothing is lost while the program's handler gets our signals along with its own.
    if timer::uses_fallback() || actions::program_handles_signal() {
        fallback::engage();
    }
    actions::reclaim_handler();
}

/// One round of the discovery thread. False once the recording is over.
fn keep_watch() -> bool {
    let Some(channel) = process::current().filter(|process| process.is_recording()).and(process::channel()) else {
        // In a forked child, nothing else notices that the recording is over.
        end();
        return false;
    };
    reclaim_signal();
    discovery::look(channel);
    true
}

fn begin() {
    gate::open();
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    if let Some(channel) = process::channel() {
        channel.slot.exempt_ns.fetch_add(sys::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0), Relaxed);
        discovery::look(channel);
        if mask & sys::bit(timer::signal()) == 0 {
            discovery::notice(channel, sys::tid());
            adopt_caller();
        }
        sys::notify(&channel.header.wakeups);
    }
    discovery::start(keep_watch);
    sys::change_mask(libc::SIG_SETMASK, mask);
}

/// The discovery thread must be gone, or be the caller.
fn end() {
    if gate::close() {
        // SAFETY: the gate is closed, so no thread is in our handler.
        unsafe { discovery::forget_all() };
        actions::hand_back();
        // SAFETY: the same holds for all who have the channel.
        unsafe { process::leave() };
    }
}

extern "C" fn after_fork() {
    let errno = sys::errno();
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    let was_open = gate::after_fork();
    // SAFETY: this is a forked child's only thread, which is not in our handler.
    unsafe { discovery::after_fork() };
    // SAFETY: as above, and every signal is blocked.
    let goes_on = was_open && unsafe { process::after_fork() };
    sampler::after_fork();
    heap::after_fork();
    if !goes_on {
        actions::hand_back();
        // SAFETY: the gate is closed, and no other thread exists.
        unsafe { process::leave() };
    }
    sys::change_mask(libc::SIG_SETMASK, mask);
    if goes_on {
        begin();
    }
    sys::set_errno(errno);
}

/// Runs with every signal blocked but faults.
extern "C" fn on_signal(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    match sender(info) {
        // It was sent before we noticed the program's handler, and one of the program's may have merged with it.
        Sender::Clock(_) if signal == SIGNAL && actions::programs(SIGNAL).has_handler() => {
            actions::deliver(info, context)
        }
        Sender::Clock(clock) => {
            sys::keeping_errno(|| on_clock(clock, context).into_iter().for_each(|wait| wait.resume(context)))
        }
        Sender::Program => actions::deliver(info, context),
        Sender::Release => {}
    }
}

fn on_clock(clock: Clock, context: &ucontext_t) -> Option<CutWait> {
    let _pass = gate::pass()?;
    // The pointer may be left over from an earlier recording.
    let thread = Thread::current().filter(|thread| thread.is_callers()).or_else(adopt_caller)?;
    let mut cut_wait = None;
    // SAFETY: the state is this thread's, and we are in the handler.
    unsafe {
        thread.call_on_own_stack(&context.uc_stack, &mut || cut_wait = triggers::on_clock(thread, clock, context))
    };
    cut_wait
}
