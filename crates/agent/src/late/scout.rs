//! A thread of ours that finds the program's threads, for as long as a late recording lasts.
//!
//! Each new one is invited by a one-shot timer on its own CPU clock. That fires only when the thread has run, and never
//! inside a system call, so a thread that sleeps is not disturbed.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use walk::record::{ThreadPlace, kind};
use walk::session::SIGNAL;
use zerocopy::IntoBytes;

use super::tasks;
use crate::channel::Channel;
use crate::signals::{self, TIMER_VALUE, bit};
use crate::thread::Thread;
use crate::{libc_next, process, sys};

/// `PID_MAX_LIMIT`
const MAX_TIDS: usize = 4 << 20;
/// It rests this many times as long as a look took, within these bounds.
const REST_FACTOR: u64 = 100;
const REST_NS: core::ops::RangeInclusive<u64> = 2_000_000..=50_000_000;
/// A thread that blocks our signal is asked about again at each of its first looks, and then this seldom.
const LOOKS_PER_RETRY: u32 = 16;
const NO_TIMER: i32 = -1;

/// One bit for each thread that has a state. Only the pages that are touched cost memory.
static KNOWN: [AtomicU64; MAX_TIDS / 64] = [const { AtomicU64::new(0) }; MAX_TIDS / 64];
static KNOWN_COUNT: AtomicU32 = AtomicU32::new(0);
static UNINVITED_COUNT: AtomicU32 = AtomicU32::new(0);
/// Its `pthread_t` and its thread id, or 0.
static SCOUT: AtomicU64 = AtomicU64::new(0);
static SCOUT_TID: AtomicU32 = AtomicU32::new(0);
static DISMISSED: AtomicU32 = AtomicU32::new(0);

/// The scout's part of a thread's state.
pub struct Invitation {
    timer: AtomicI32,
    looks: AtomicU32,
}

/// The caller must block every signal, which the scout inherits. Without a scout, only new threads are missed.
pub fn dispatch() {
    let mut scout = 0;
    DISMISSED.store(0, Relaxed);
    // SAFETY: it writes one id, and the function takes no argument.
    if unsafe { libc_next::pthread_create(&mut scout, ptr::null(), patrol, ptr::null_mut()) } == 0 {
        SCOUT.store(scout, Release);
    }
}

/// Returns once it is gone.
pub fn dismiss() {
    let scout = SCOUT.swap(0, AcqRel);
    if scout != 0 {
        sys::ring_bell(&DISMISSED);
        // SAFETY: the thread is ours, and joined only here.
        unsafe { libc::pthread_join(scout, ptr::null_mut()) };
    }
}

extern "C" fn patrol(_: *mut c_void) -> *mut c_void {
    // `setuid` waits until every thread has taken libc's own signal for it.
    sys::change_mask(libc::SIG_SETMASK, !(bit(32) | bit(33)));
    SCOUT_TID.store(sys::tid(), Relaxed);
    process::channel().iter().for_each(|channel| channel.slot.scout_tid.store(sys::tid(), Relaxed));
    sys::set_thread_name(c"coresample");
    tasks::give_up_descriptors();
    let (mut rest_ns, mut used_ns) = (*REST_NS.start(), own_time_ns());
    loop {
        sys::await_bell(&DISMISSED, 0, rest_ns);
        let Some(process) = process::current().filter(|_| DISMISSED.load(Acquire) == 0) else { break };
        let Some(channel) = process.channel.as_ref().filter(|_| process.is_recording()) else {
            // In a forked child, nothing else notices that the recording is over.
            super::end();
            break;
        };
        signals::reclaim_handler();
        look(channel);
        let cost_ns = own_time_ns().saturating_sub(used_ns);
        used_ns += cost_ns;
        channel.slot.exempt_ns.fetch_add(cost_ns, Relaxed);
        rest_ns = (cost_ns * REST_FACTOR).clamp(*REST_NS.start(), *REST_NS.end());
    }
    SCOUT_TID.store(0, Relaxed);
    ptr::null_mut()
}

fn own_time_ns() -> u64 {
    sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

/// Invites the threads that are new, and forgets those that have ended.
pub fn look(channel: &Channel) {
    let mut listed = 0;
    tasks::each(|tid| listed += u32::from(tid != SCOUT_TID.load(Relaxed) && notice(channel, tid)));
    if listed < KNOWN_COUNT.load(Relaxed) {
        Thread::all().filter(|thread| !sys::thread_exists(thread.tid.load(Relaxed))).for_each(forget);
    }
    if UNINVITED_COUNT.load(Relaxed) > 0 {
        let uninvited = Thread::all().filter(|thread| thread.invitation.timer.load(Relaxed) == NO_TIMER);
        uninvited.for_each(|thread| invite(channel, thread));
    }
}

fn known_bit(tid: u32) -> (&'static AtomicU64, u64) {
    (&KNOWN[tid as usize % MAX_TIDS / 64], 1 << (tid % 64))
}

/// Gives a thread a state if it has none, and tells whether it has one now.
pub fn notice(channel: &Channel, tid: u32) -> bool {
    let (word, bit) = known_bit(tid);
    if word.load(Relaxed) & bit != 0 {
        return true;
    }
    // In a nested PID namespace, /proc may list other numbers than ours.
    let Some(thread) = sys::thread_exists(tid).then(Thread::claim).flatten() else { return false };
    word.fetch_or(bit, Relaxed);
    KNOWN_COUNT.fetch_add(1, Relaxed);
    UNINVITED_COUNT.fetch_add(1, Relaxed);
    thread.invitation.timer.store(NO_TIMER, Relaxed);
    thread.invitation.looks.store(0, Relaxed);
    thread.tid.store(tid, Release);
    // The wall clock reads a thread from outside, even one that never wakes.
    if let Some(pthread) = tasks::pthread_of(tid) {
        let place = ThreadPlace { tid: tid.into(), pthread, stack_top: tasks::stack_top(tid, pthread, 0) };
        channel.send(kind::THREAD_PLACE, &[place.as_bytes()]);
    }
    true
}

fn invite(channel: &Channel, thread: &Thread) {
    let (tid, looks) = (thread.tid.load(Relaxed), thread.invitation.looks.fetch_add(1, Relaxed));
    let is_due = looks.is_power_of_two() || looks.is_multiple_of(LOOKS_PER_RETRY);
    let user_time_only = channel.header.timer_interrupts_calls.load(Relaxed) != 0;
    if is_due
        && tasks::takes_our_signal(tid)
        && let Some(timer) = sys::start_one_shot(tasks::cpu_clock(tid, user_time_only), tid, SIGNAL, TIMER_VALUE)
    {
        thread.invitation.timer.store(timer, Relaxed);
        UNINVITED_COUNT.fetch_sub(1, Relaxed);
    }
}

/// The thread must have ended, or the gate be closed.
fn forget(thread: &Thread) {
    let (word, bit) = known_bit(thread.tid.load(Relaxed));
    word.fetch_and(!bit, Relaxed);
    KNOWN_COUNT.fetch_sub(1, Relaxed);
    match thread.invitation.timer.load(Relaxed) {
        NO_TIMER => _ = UNINVITED_COUNT.fetch_sub(1, Relaxed),
        timer => sys::delete_timer(timer),
    }
    thread.disown();
}

/// The gate must be closed.
pub fn forget_all() {
    Thread::all().for_each(forget);
}

/// A child has neither the scout nor the timers.
pub fn after_fork() {
    SCOUT.store(0, Relaxed);
    [&SCOUT_TID, &KNOWN_COUNT, &UNINVITED_COUNT].iter().for_each(|number| number.store(0, Relaxed));
    for thread in Thread::all() {
        known_bit(thread.tid.load(Relaxed)).0.store(0, Relaxed);
        thread.release();
    }
}
