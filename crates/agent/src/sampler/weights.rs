//! How much CPU time a clock's signal stands for. This is arithmetic only: the caller reads the clocks.
//!
//! A timer fires at every kernel tick that finds the thread running, and the thread's tick-based clocks then tell
//! whether it was in user code or in the kernel. Once the recorder's perf event fires too, that takes over user time.

use walk::hash;

/// Ticks count as exact for this long, so that a short thread's one tick keeps its weight.
const TRUSTED_NS: u64 = 200_000_000;
/// A tick that comes this soon after a perf signal, with the same registers, fell into our own work.
const ECHO_NS: u64 = 200_000;
/// After a sample, the program runs at least this many times as long as the sample took.
const REST_FACTOR: u64 = 4;
const CLOCK_EVERY_NS: u64 = 80_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    pub user_ns: u64,
    pub kernel_ns: u64,
}

impl CpuTime {
    pub fn total_ns(self) -> u64 {
        self.user_ns + self.kernel_ns
    }
}

/// When and where a signal interrupted the thread.
#[derive(Clone, Copy, Default)]
pub struct Interruption {
    pub time_ns: u64,
    pub registers_hash: u64,
}

/// One thread's account of its CPU time. All zeros is a valid one.
#[derive(Default)]
pub struct Weights {
    period_ns: u64,
    /// Whether a perf event is counting user time.
    on_perf: bool,
    user: Meter,
    kernel: Meter,
    /// The exact and the tick-based clock at the start.
    first_exact_ns: u64,
    first_ticked_ns: u64,
    /// Its time is that of the end of its sample, once that is known.
    last_perf: Interruption,
    last_cost_ns: u64,
    rest_until_ns: u64,
    clock_due_ns: u64,
}

impl Weights {
    pub fn new(period_ns: u64, tick_ns: u64, ticked: CpuTime, exact_ns: u64, seed: u64) -> Self {
        let mut weights = Self {
            period_ns,
            user: Meter { reading_ns: ticked.user_ns, random: seed, ..Meter::default() },
            kernel: Meter { reading_ns: ticked.kernel_ns, random: !seed, ..Meter::default() },
            first_exact_ns: exact_ns,
            first_ticked_ns: ticked.total_ns(),
            ..Self::default()
        };
        weights.follow(period_ns, tick_ns);
        weights
    }

    /// The rate has changed. A perf event's signals still count in the first period.
    pub fn follow(&mut self, period_ns: u64, tick_ns: u64) {
        let threshold_ns = if period_ns > tick_ns { period_ns } else { 0 };
        (self.user.threshold_ns, self.kernel.threshold_ns) = (threshold_ns, threshold_ns);
    }

    /// The weight of a perf event's signal in nominal periods, if it is to become a sample.
    pub fn on_perf(&mut self, now: Interruption) -> Option<CpuTime> {
        self.last_perf = now;
        // Ticks covered the time up to the first signal. Half a period stands for the time after the last.
        let user_ns = if core::mem::replace(&mut self.on_perf, true) { self.period_ns } else { self.period_ns / 2 };
        self.settle(CpuTime { user_ns, kernel_ns: 0 }, now)
    }

    /// The weight of a timer's signal, if it is to become a sample. The exact clock is read only if it is needed.
    pub fn on_tick(
        &mut self,
        now: Interruption,
        ticked: CpuTime,
        read_exact_ns: impl FnOnce() -> Option<u64>,
    ) -> Option<CpuTime> {
        let is_needed = !self.on_perf || ticked.kernel_ns > self.kernel.reading_ns;
        let worth = is_needed.then(read_exact_ns).flatten().map_or(1.0, |exact_ns| self.tick_worth(ticked, exact_ns));
        let user_ns = (self.user.advance(ticked.user_ns) as f64 * worth) as u64;
        let kernel_ns = (self.kernel.advance(ticked.kernel_ns) as f64 * worth) as u64;
        // A perf period includes the delivery of its own signal, which must not count twice.
        let is_echo = self.last_perf.registers_hash == now.registers_hash
            && now.time_ns.saturating_sub(self.last_perf.time_ns) < ECHO_NS;
        let (user_ns, kernel_ns) = (if self.on_perf { 0 } else { user_ns }, if is_echo { 0 } else { kernel_ns });
        self.settle(CpuTime { user_ns, kernel_ns }, now)
    }

    /// Whether a sample should carry the exact clock, against which the recorder checks the ticks.
    pub fn is_clock_due(&mut self, now_ns: u64) -> bool {
        let is_due = now_ns >= self.clock_due_ns;
        if is_due {
            self.clock_due_ns = now_ns + CLOCK_EVERY_NS;
        }
        is_due
    }

    /// The perf event is gone, so ticks count user time again.
    pub fn leave_perf(&mut self) {
        self.on_perf = false;
    }

    /// Keeps the weight of a sample that could not be taken for the next one of its kind.
    pub fn postpone(&mut self, weight: CpuTime) {
        self.user.owed_ns += weight.user_ns;
        self.kernel.owed_ns += weight.kernel_ns;
    }

    /// Notes what a sample cost, so that a huge stack lowers the rate instead of starving the program.
    pub fn charge(&mut self, start_ns: u64, end_ns: u64) {
        let cost_ns = end_ns.saturating_sub(start_ns);
        // One slow sample means only that the thread was preempted.
        self.rest_until_ns = end_ns + cost_ns.min(self.last_cost_ns) * REST_FACTOR;
        self.last_cost_ns = cost_ns;
        if self.last_perf.time_ns == start_ns {
            self.last_perf.time_ns = end_ns;
        }
    }

    /// Adds what is owed. While the thread rests, user time is postponed; kernel time would lose its line by that.
    fn settle(&mut self, gained: CpuTime, now: Interruption) -> Option<CpuTime> {
        let weight =
            CpuTime { user_ns: self.user.settle(gained.user_ns), kernel_ns: self.kernel.settle(gained.kernel_ns) };
        if now.time_ns < self.rest_until_ns && weight.kernel_ns == 0 {
            self.postpone(weight);
            return None;
        }
        (weight.total_ns() > 0).then_some(weight)
    }

    /// On a busy machine, threads are switched in step with the tick, and so meet more or fewer ticks than their time
    /// is worth. The correction is bounded: work that hides from the tick altogether is lost, not someone else's.
    fn tick_worth(&self, ticked: CpuTime, exact_ns: u64) -> f64 {
        let since = |now_ns: u64, first_ns| (now_ns.saturating_sub(first_ns) + TRUSTED_NS) as f64;
        (since(exact_ns, self.first_exact_ns) / since(ticked.total_ns(), self.first_ticked_ns)).clamp(0.5, 1.5)
    }
}

/// Turns one clock's readings into weights.
#[derive(Default)]
struct Meter {
    reading_ns: u64,
    /// Time that no sample has taken yet.
    owed_ns: u64,
    /// Below the tick rate, a smaller gain is rounded at random, either up to this or down to nothing, so that it is
    /// right on average. Keeping every n-th tick instead could lock onto periodic work.
    threshold_ns: u64,
    random: u64,
}

impl Meter {
    fn advance(&mut self, reading_ns: u64) -> u64 {
        let gained_ns = reading_ns.saturating_sub(self.reading_ns);
        self.reading_ns += gained_ns;
        if gained_ns == 0 || gained_ns >= self.threshold_ns {
            return gained_ns;
        }
        self.random = self.random.wrapping_add(1);
        let draw = hash::mix(hash::mix(self.random, reading_ns), 0) as f64 / u64::MAX as f64;
        if draw < gained_ns as f64 / self.threshold_ns as f64 { self.threshold_ns } else { 0 }
    }

    /// Adds what is owed to a weight, unless there is none: owed time goes only to a sample of its own kind.
    fn settle(&mut self, weight_ns: u64) -> u64 {
        if weight_ns == 0 { 0 } else { weight_ns + core::mem::take(&mut self.owed_ns) }
    }
}
