//! Each thread's CPU timer, and the signal that it sends.
//!
//! That is [`SIGNAL`] until the program uses it too. The kernel merges a signal with one that is pending, so a sample
//! could then swallow one of the program's, and Go waits for ever for a preemption that was lost. Such a process gets
//! no perf events, and its timers send [`FALLBACK_SIGNAL`].

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

use protocol::session::{Header, SIGNAL, TimerDelivery};

use crate::sys::{self, CpuClock};

/// glibc's `SIGSETXID`. No program can handle, block or wait for it through libc, Go leaves it alone, and being a
/// real-time signal it never merges. It kills by default, and a full queue of it would too. So it suits only timers,
/// which have one signal pending at most, and which neither `fork` nor `exec` passes on.
pub const FALLBACK_SIGNAL: c_int = 33;
/// The value that our timers' signals carry.
pub const VALUE: usize = 0xc05a_71c4_c05a_71c4;
/// An emulator looks at a timer's clock once in each interval of real time, and spins if that is very short.
const EMULATED_LOOKS_PER_TICK: u64 = 5;

static USES_FALLBACK: AtomicBool = AtomicBool::new(false);
static IS_EMULATED: AtomicBool = AtomicBool::new(false);

pub fn signal() -> c_int {
    if uses_fallback() { FALLBACK_SIGNAL } else { SIGNAL }
}

pub fn uses_fallback() -> bool {
    USES_FALLBACK.load(SeqCst)
}

/// It lasts as long as the program. Timers that are running must then be [renewed](Timer::renew).
pub fn choose_fallback() {
    USES_FALLBACK.store(true, SeqCst);
}

/// Whether a timer's signal can come while its thread is asleep.
pub fn is_emulated() -> bool {
    IS_EMULATED.load(Relaxed)
}

/// It fires at every kernel tick that finds its thread running. Any thread may start, renew or stop it.
/// All zeros is one that is stopped.
pub struct Timer {
    /// The kernel's id plus 1, or 0. Whoever takes a value out deletes that timer.
    id: AtomicI32,
    tid: AtomicU32,
    /// A timer on user time never fires inside a system call. Kernel time is still counted, but has no stack.
    skips_kernel: AtomicBool,
}

impl Timer {
    pub fn is_running(&self) -> bool {
        self.id.load(SeqCst) != 0
    }

    pub fn skips_kernel(&self) -> bool {
        self.skips_kernel.load(SeqCst)
    }

    /// Does nothing if it is running.
    pub fn start(&self, header: &Header, tid: u32) {
        if self.is_running() {
            return;
        }
        self.tid.store(tid, SeqCst);
        self.skips_kernel.fetch_or(header.timer_delivery() != TimerDelivery::Deferred, SeqCst);
        IS_EMULATED.store(header.timer_delivery() == TimerDelivery::Emulated, Relaxed);
        let chosen = signal();
        self.replace(header, 0);
        if signal() != chosen {
            self.renew(header);
        }
    }

    /// Brings a running timer in line with the signal and the clock that are now wanted.
    pub fn renew(&self, header: &Header) {
        while let old @ 1.. = self.id.load(SeqCst)
            && !self.replace(header, old)
        {}
    }

    pub fn skip_kernel(&self, header: &Header) {
        self.skips_kernel.store(true, SeqCst);
        self.renew(header);
    }

    pub fn stop(&self) {
        delete(self.id.swap(0, SeqCst));
    }

    /// Forgets the timer without deleting it: a forked child has none of its parent's.
    pub fn forget(&self) {
        self.id.store(0, SeqCst);
    }

    /// Prepares a stopped timer for another thread.
    pub fn reset(&self) {
        self.skips_kernel.store(false, SeqCst);
    }

    /// False if another thread has changed the timer meanwhile.
    fn replace(&self, header: &Header, old: i32) -> bool {
        let tid = self.tid.load(SeqCst);
        let clock = if self.skips_kernel() { CpuClock::TickedUser } else { CpuClock::Ticked }.of_thread(tid);
        let interval_ns = if is_emulated() { header.tick_ns.load(Relaxed) / EMULATED_LOOKS_PER_TICK } else { 1 };
        let new = sys::start_timer(clock, interval_ns, tid, signal(), VALUE).map_or(0, |id| id.wrapping_add(1));
        let is_replaced = self.id.compare_exchange(old, new, SeqCst, SeqCst).is_ok();
        delete(if is_replaced { old } else { new });
        is_replaced
    }
}

fn delete(stored_id: i32) {
    if stored_id != 0 {
        sys::delete_timer(stored_id.wrapping_sub(1));
    }
}
