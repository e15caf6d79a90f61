//! Sampling a process that loads us while it runs, as the Python package makes it do, for one recording after another.
//!
//! None of our hooks is reached then. So a [scout](scout) finds the threads, each starts its own clocks at its first
//! signal, and their masks and signal stacks stay as the program sets them. Between recordings nothing of ours runs.

mod gate;
mod scout;
mod tasks;

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::ucontext_t;
use walk::session::SIGNAL;

pub use scout::Invitation;

use crate::channel::Channel;
use crate::sampler::{self, Trigger};
use crate::thread::Thread;
use crate::{arch, process, signals, sys};

/// How long a recording waits for the recorder to find the interpreter. One that it does not know takes all of this.
const PATIENCE_MS: usize = 1000;

static IS_LATE: AtomicBool = AtomicBool::new(false);

/// A copy of the agent is either preloaded or late, and never changes.
pub fn is_late() -> bool {
    IS_LATE.load(Acquire)
}

/// Runs `send` with the way to the recorder, if there is one. A late agent's could otherwise be unmapped meanwhile.
pub fn with_channel<T>(send: impl FnOnce(&Channel) -> T) -> Option<T> {
    let _pass = if is_late() { Some(gate::pass()?) } else { None };
    process::channel().map(send)
}

/// Starts sampling every thread, and returns 1 if that worked. Calls to this and to the next must not overlap.
#[unsafe(no_mangle)]
unsafe extern "C" fn coresample_join(session: *const c_char) -> c_int {
    if process::has_joined() && !is_late() {
        return 0;
    }
    coresample_leave();
    if !IS_LATE.swap(true, Release) {
        // SAFETY: the handler is a plain function, and we are never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
    }
    // SAFETY: the package passes a C string.
    let Some(channel) = process::join_late(unsafe { CStr::from_ptr(session) }.to_bytes()) else { return 0 };
    sampler::after_fork();
    signals::take_over();
    sampler::describe_modules();
    let is_known = || channel.slot.python.get().is_some() || channel.slot.pypy.get().is_some();
    (0..PATIENCE_MS).take_while(|_| !is_known()).for_each(|_| sys::sleep_a_millisecond());
    begin();
    1
}

/// Stops sampling. Perf events fire until the recorder has closed them.
#[unsafe(no_mangle)]
extern "C" fn coresample_leave() {
    scout::dismiss();
    end();
}

/// Puts our handler in front of one that the program has just set.
#[unsafe(no_mangle)]
extern "C" fn coresample_reclaim_signal() {
    with_channel(|_| signals::reclaim_handler());
}

fn begin() {
    gate::open();
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    if let Some(channel) = process::channel() {
        channel.slot.exempt_ns.fetch_add(sys::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0), Relaxed);
        scout::look(channel);
        if mask & signals::bit(SIGNAL) == 0 {
            scout::notice(channel, sys::tid());
            adopt_caller();
        }
        sys::ring_bell(&channel.header.bell);
    }
    scout::dispatch();
    sys::change_mask(libc::SIG_SETMASK, mask);
}

/// The scout must be gone, or be the caller.
fn end() {
    if gate::close() {
        scout::forget_all();
        signals::hand_back();
        process::leave();
    }
}

extern "C" fn after_fork() {
    let errno = sys::errno();
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    let was_open = gate::after_fork();
    scout::after_fork();
    let goes_on = was_open && process::after_fork_in_child();
    sampler::after_fork();
    if !goes_on {
        signals::hand_back();
        process::leave();
    }
    sys::change_mask(libc::SIG_SETMASK, mask);
    if goes_on {
        begin();
    }
    sys::set_errno(errno);
}

/// Starts the clocks of the calling thread. Our signal must be blocked.
fn adopt_caller() -> Option<()> {
    let tid = sys::tid();
    let thread = Thread::all().find(|thread| thread.tid.load(Relaxed) == tid)?;
    let pthread = sys::pthread();
    thread.adopt(tasks::stack_top(tid, pthread, &raw const tid as u64));
    Some(())
}

/// The handler's work for one of our own signals. `mask` is that of the interrupted code.
pub fn on_clock(trigger: Trigger, context: &ucontext_t, mask: u64) {
    let Some(_pass) = gate::pass() else { return };
    // The pointer may be left over from an earlier recording.
    let Some(thread) = Thread::current().filter(|thread| thread.is_callers()) else {
        adopt_caller();
        return;
    };
    let stack = thread.signal_stack();
    let mut sample = || {
        // A guarded read's fault would land at the top of the program's signal stack, where our frame may be.
        // Returning from the handler brings theirs back.
        // SAFETY: the stack is this thread's own.
        if context.uc_stack.ss_size == 0 || unsafe { sys::swap_signal_stack(Some(&stack)) }.is_ok() {
            // SAFETY: our signal is blocked while its handler runs.
            unsafe { &mut *thread.sampler.get() }.on_signal(trigger, context, mask);
        }
    };
    // SAFETY: nothing else runs on that stack, since every signal but faults is blocked.
    unsafe { arch::call_on_stack(stack.ss_sp as usize + stack.ss_size, &mut sample) };
}
