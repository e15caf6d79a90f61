//! What a signal weighs.
//!
//! A timer fires at every kernel tick that finds the thread running, and the thread's tick-based clocks then tell
//! whether it was in user code or in the kernel. Once the recorder's perf event fires too, that takes over user time.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use walk::arch::Registers;
use walk::hash;
use walk::record::SampleHeader;
use walk::session::{Header, SIGNAL};
use zerocopy::IntoBytes;

use crate::signals::TIMER_VALUE;
use crate::sys;

/// The calling thread's `CPUCLOCK_PROF` (user and system time) and `CPUCLOCK_VIRT` (user time).
const ALL_TIME: libc::clockid_t = -4;
const USER_TIME: libc::clockid_t = -3;
/// `CPUCLOCK_SCHED`, which is exact but does not tell user code from the kernel.
const EXACT_TIME: libc::clockid_t = -2;
/// Ticks count as exact for this long, so that a short thread's one tick keeps its weight.
const TRUSTED_NS: u64 = 200_000_000;
/// A tick that comes this soon after a perf signal, with the same registers, fell into our own work.
const ECHO_NS: u64 = 200_000;
/// After a sample, the program runs at least this many times as long as the sample took.
const REST_FACTOR: u64 = 4;

#[derive(Clone, Copy)]
pub enum Trigger {
    Perf,
    Tick,
}

#[derive(Clone, Copy)]
pub struct Weight {
    pub user_ns: u64,
    pub kernel_ns: u64,
    pub flags: u32,
}

/// All zeros is a thread without clocks.
#[derive(Default)]
pub struct Clocks {
    has_timer: bool,
    timer: c_int,
    on_perf: bool,
    kernel_unplaced: bool,
    period_ns: u64,
    tick_ns: u64,
    user: Meter,
    kernel: Meter,
    /// The exact and the tick-based time at the start.
    start_ns: (u64, u64),
    /// When the last perf sample ended, and a hash of its registers.
    last_perf: (u64, u64),
    last_cost_ns: u64,
    rest_until_ns: u64,
}

/// Turns one clock's readings into weights.
#[derive(Default)]
struct Meter {
    reading_ns: u64,
    /// Time that no sample has taken yet.
    owed_ns: u64,
    /// Below the tick rate, each tick is kept with a chance of one in this many. A fixed stride could lock onto
    /// periodic work.
    thinning: f64,
    random: u64,
}

impl Meter {
    fn new(reading_ns: u64, thinning: f64, seed: u64) -> Self {
        Self { reading_ns, owed_ns: 0, thinning, random: seed }
    }

    fn advance(&mut self, reading_ns: u64, tick_ns: u64) -> u64 {
        let gained = reading_ns.saturating_sub(self.reading_ns);
        self.reading_ns += gained;
        let chance = gained as f64 / (tick_ns as f64 * self.thinning);
        if self.thinning <= 1.0 || chance >= 1.0 || gained == 0 {
            return gained;
        }
        self.random = self.random.wrapping_add(1);
        let draw = hash::mix(hash::mix(self.random, reading_ns), 0) as f64 / u64::MAX as f64;
        if draw < chance { (gained as f64 / chance) as u64 } else { 0 }
    }

    /// Adds what is owed to a weight, unless there is none: owed time goes only to a sample of its own kind.
    fn settle(&mut self, weight_ns: u64) -> u64 {
        if weight_ns == 0 { 0 } else { weight_ns + core::mem::take(&mut self.owed_ns) }
    }
}

fn read_clocks() -> Option<(u64, u64)> {
    // A tick between the two reads would look like kernel time if the order were the other way round.
    let all = sys::clock_ns(ALL_TIME)?;
    let user = sys::clock_ns(USER_TIME)?;
    Some((user, all.saturating_sub(user)))
}

impl Clocks {
    pub fn start(header: &Header, tid: u32) -> Self {
        // A timer on user time never fires inside a system call. Kernel time is still counted, but has no place.
        let kernel_unplaced = header.timer_interrupts_calls.load(Relaxed) != 0;
        let timer = sys::start_timer(if kernel_unplaced { USER_TIME } else { ALL_TIME }, SIGNAL, TIMER_VALUE);
        let (period_ns, tick_ns) = (header.period_ns.load(Relaxed), header.tick_ns.load(Relaxed));
        let thinning = period_ns as f64 / tick_ns as f64;
        let (user_ns, kernel_ns) = read_clocks().unwrap_or_default();
        let seed = hash::mix(sys::now_ns(), tid.into());
        Self {
            has_timer: timer.is_some(),
            timer: timer.unwrap_or(0),
            kernel_unplaced,
            period_ns,
            tick_ns,
            start_ns: (sys::clock_ns(EXACT_TIME).unwrap_or(0), user_ns + kernel_ns),
            user: Meter::new(user_ns, thinning, seed),
            kernel: Meter::new(kernel_ns, thinning, !seed),
            ..Self::default()
        }
    }

    pub fn stop(&mut self) {
        if core::mem::take(&mut self.has_timer) {
            sys::delete_timer(self.timer);
        }
    }

    /// The weight of this signal, if it is to become a sample.
    pub fn weigh(&mut self, trigger: Trigger, registers: &Registers, now_ns: u64) -> Option<Weight> {
        let place = hash::bytes(0, registers.as_bytes());
        let (user_ns, kernel_ns) = match trigger {
            Trigger::Perf => {
                self.last_perf = (now_ns, place);
                // Ticks covered the time up to the first signal. Half a period stands for the time after the last.
                (if core::mem::replace(&mut self.on_perf, true) { self.period_ns } else { self.period_ns / 2 }, 0)
            }
            Trigger::Tick => {
                let (user_ns, kernel_ns) = read_clocks()?;
                let is_needed = !self.on_perf || kernel_ns > self.kernel.reading_ns;
                let worth = if is_needed { self.tick_worth(user_ns + kernel_ns) } else { 1.0 };
                let user_ns = (self.user.advance(user_ns, self.tick_ns) as f64 * worth) as u64;
                let kernel_ns = (self.kernel.advance(kernel_ns, self.tick_ns) as f64 * worth) as u64;
                // A perf period includes the delivery of its own signal, which must not count twice.
                let is_echo = self.last_perf.1 == place && now_ns.saturating_sub(self.last_perf.0) < ECHO_NS;
                (if self.on_perf { 0 } else { user_ns }, if is_echo { 0 } else { kernel_ns })
            }
        };
        let flags = match trigger {
            Trigger::Perf => SampleHeader::PERF_WEIGHT,
            Trigger::Tick if self.kernel_unplaced => SampleHeader::KERNEL_UNPLACED,
            Trigger::Tick => 0,
        };
        let weight = Weight { user_ns: self.user.settle(user_ns), kernel_ns: self.kernel.settle(kernel_ns), flags };
        if now_ns < self.rest_until_ns && weight.kernel_ns == 0 {
            self.postpone(weight);
            return None;
        }
        (user_ns + kernel_ns > 0).then_some(weight)
    }

    /// On a busy machine, threads are switched in step with the tick, and so meet more or fewer ticks than their time
    /// is worth. The correction is bounded: work that hides from the tick altogether is lost, not someone else's.
    fn tick_worth(&self, ticked_ns: u64) -> f64 {
        let Some(exact_ns) = sys::clock_ns(EXACT_TIME) else { return 1.0 };
        let since = |now_ns: u64, start_ns| (now_ns.saturating_sub(start_ns) + TRUSTED_NS) as f64;
        (since(exact_ns, self.start_ns.0) / since(ticked_ns, self.start_ns.1)).clamp(0.5, 1.5)
    }

    pub fn postpone(&mut self, weight: Weight) {
        self.user.owed_ns += weight.user_ns;
        self.kernel.owed_ns += weight.kernel_ns;
    }

    /// Notes what a sample cost, so that a huge stack lowers the rate instead of starving the program.
    pub fn charge(&mut self, start_ns: u64, end_ns: u64) {
        let cost_ns = end_ns.saturating_sub(start_ns);
        // One slow sample means only that the thread was preempted.
        self.rest_until_ns = end_ns + cost_ns.min(self.last_cost_ns) * REST_FACTOR;
        self.last_cost_ns = cost_ns;
        if self.last_perf.0 == start_ns {
            self.last_perf.0 = end_ns;
        }
    }
}
