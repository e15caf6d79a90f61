//! A thread of ours that finds the program's threads, for as long as a late recording lasts.
//!
//! The kernel tells an unprivileged process of no new thread, so this lists them at intervals. It starts a CPU timer
//! for each, at whose first signal the thread takes up its state. A thread that sleeps is not disturbed by that.

mod tasks;

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use protocol::record::{ThreadPlace, kind};
use zerocopy::IntoBytes;

use crate::channel::Channel;
use crate::sys::{self, bit};
use crate::thread::{self, Thread};
use crate::{gate, libc_next, process, timer};

/// `PID_MAX_LIMIT`
const MAX_TIDS: usize = 4 << 20;
/// It rests this many times as long as a look took, within these bounds.
const REST_FACTOR: u64 = 100;
const REST_NS: core::ops::RangeInclusive<u64> = 2_000_000..=50_000_000;
/// A thread that blocks our signal is asked about again at each of its first looks, and then this seldom.
const LOOKS_PER_RETRY: u32 = 16;

/// One bit for each thread that has a state. Only the pages that are touched cost memory.
static KNOWN: [AtomicU64; MAX_TIDS / 64] = [const { AtomicU64::new(0) }; MAX_TIDS / 64];
static KNOWN_COUNT: AtomicU32 = AtomicU32::new(0);
/// The discovery thread's `pthread_t` and its thread id, or 0.
static OWN_ID: AtomicU64 = AtomicU64::new(0);
static OWN_TID: AtomicU32 = AtomicU32::new(0);
/// A futex.
static MUST_STOP: AtomicU32 = AtomicU32::new(0);

/// Starts the thread, which calls `round` at intervals until that returns false. The caller must block every signal,
/// which the thread inherits. If it cannot start, only new threads are missed.
pub fn start(round: fn() -> bool) {
    let mut id = 0;
    MUST_STOP.store(0, Relaxed);
    // SAFETY: it writes one id, and `run` takes such an argument.
    if unsafe { libc_next::pthread_create(&mut id, ptr::null(), run, round as *mut c_void) } == 0 {
        OWN_ID.store(id, Release);
    }
}

/// Returns once the thread is gone.
pub fn stop() {
    let id = OWN_ID.swap(0, AcqRel);
    if id != 0 {
        sys::notify(&MUST_STOP);
        // SAFETY: the thread is ours, and joined only here.
        unsafe { libc::pthread_join(id, ptr::null_mut()) };
    }
}

extern "C" fn run(round: *mut c_void) -> *mut c_void {
    // SAFETY: `start` passes it.
    let round: fn() -> bool = unsafe { core::mem::transmute(round) };
    // `setuid` waits until every thread has taken libc's own signal for it.
    sys::change_mask(libc::SIG_SETMASK, !(bit(32) | bit(33)));
    OWN_TID.store(sys::tid(), Relaxed);
    process::channel().iter().for_each(|channel| channel.slot.discovery_tid.store(sys::tid(), Relaxed));
    sys::set_thread_name(c"coresample");
    tasks::give_up_descriptors();
    let own_time_ns = || thread::exact_time_ns().unwrap_or(0);
    let (mut rest_ns, mut used_ns) = (*REST_NS.start(), own_time_ns());
    loop {
        sys::wait_while(&MUST_STOP, Some(rest_ns), |must_stop| must_stop == 0);
        if MUST_STOP.load(Acquire) != 0 || !round() {
            break;
        }
        let cost_ns = own_time_ns().saturating_sub(used_ns);
        used_ns += cost_ns;
        process::channel().iter().for_each(|channel| _ = channel.slot.exempt_ns.fetch_add(cost_ns, Relaxed));
        rest_ns = (cost_ns * REST_FACTOR).clamp(*REST_NS.start(), *REST_NS.end());
    }
    OWN_TID.store(0, Relaxed);
    ptr::null_mut()
}

/// Starts timers for the threads that are new, and forgets those that have ended.
pub fn look(channel: &Channel) {
    let mut listed = 0;
    tasks::each(|tid| listed += u32::from(tid != OWN_TID.load(Relaxed) && notice(channel, tid)));
    if listed < KNOWN_COUNT.load(Relaxed) {
        let ended = Thread::all().filter(|thread| !sys::thread_exists(thread.tid.load(Relaxed)));
        // SAFETY: they have ended.
        ended.for_each(|thread| unsafe { forget(thread) });
    }
    Thread::all().filter(|thread| !thread.timer.is_running()).for_each(|thread| start_timer(channel, thread));
}

fn known_bit(tid: u32) -> (&'static AtomicU64, u64) {
    (&KNOWN[tid as usize % MAX_TIDS / 64], 1 << (tid % 64))
}

/// Gives a thread a state if it has none, and tells whether it has one now.
pub fn notice(channel: &Channel, tid: u32) -> bool {
    let (word, bit) = known_bit(tid);
    // A thread may notice itself at the same moment.
    if word.fetch_or(bit, Relaxed) & bit != 0 {
        return true;
    }
    // In a nested PID namespace, /proc may list other numbers than ours.
    let Some(thread) = sys::thread_exists(tid).then(Thread::claim).flatten() else {
        word.fetch_and(!bit, Relaxed);
        return false;
    };
    KNOWN_COUNT.fetch_add(1, Relaxed);
    thread.looks.store(0, Relaxed);
    thread.tid.store(tid, Release);
    // The wall clock reads a thread from outside, even one that never wakes.
    if let Some(pthread) = tasks::pthread_of(tid) {
        let place = ThreadPlace { tid: tid.into(), pthread, stack_top: tasks::stack_top(tid, pthread, 0) };
        channel.send(kind::THREAD_PLACE, &[place.as_bytes()]);
    }
    true
}

/// For a thread that needs its state before its first tick. Our signal must be blocked, and `mask` be the thread's own.
pub fn adopt_early(channel: &Channel, mask: u64) -> Option<&'static Thread> {
    (gate::is_late() && mask & sys::bit(timer::signal()) == 0 && notice(channel, sys::tid())).then(adopt_caller)?
}

/// Starts sampling the calling thread, if it has been discovered. Our signal must be blocked.
pub fn adopt_caller() -> Option<&'static Thread> {
    let tid = sys::tid();
    let thread = Thread::all().find(|thread| thread.tid.load(Relaxed) == tid)?;
    thread.adopt(tasks::stack_top(tid, sys::pthread(), &raw const tid as u64));
    Some(thread)
}

fn start_timer(channel: &Channel, thread: &Thread) {
    let (tid, looks) = (thread.tid.load(Relaxed), thread.looks.fetch_add(1, Relaxed));
    if (looks.is_power_of_two() || looks.is_multiple_of(LOOKS_PER_RETRY)) && tasks::accepts(tid, timer::signal()) {
        thread.timer.start(channel.header, tid);
    }
}

/// # Safety
/// The thread must have ended, or be kept out of our handler.
unsafe fn forget(thread: &Thread) {
    let (word, bit) = known_bit(thread.tid.load(Relaxed));
    word.fetch_and(!bit, Relaxed);
    KNOWN_COUNT.fetch_sub(1, Relaxed);
    thread.stop_sampling();
    // SAFETY: a late agent uses a state and its stack only within the handler.
    unsafe { thread.release() };
}

/// # Safety
/// Every thread must be kept out of our handler.
pub unsafe fn forget_all() {
    // SAFETY: the caller vouches for it.
    Thread::all().for_each(|thread| unsafe { forget(thread) });
}

/// A child has neither the discovery thread nor the timers.
///
/// # Safety
/// The caller must be a forked child's only thread, and not be in our handler.
pub unsafe fn after_fork() {
    OWN_ID.store(0, Relaxed);
    OWN_TID.store(0, Relaxed);
    KNOWN_COUNT.store(0, Relaxed);
    Thread::all().for_each(|thread| known_bit(thread.tid.load(Relaxed)).0.store(0, Relaxed));
    // SAFETY: the caller vouches for it.
    unsafe { thread::after_fork(None) };
}
