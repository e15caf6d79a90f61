//! `--rate auto`: the sampling period grows as samples add up. This is arithmetic only.

/// So much time is sampled at the full rate, which gives every share a margin of under 1.5 points.
const DENSE_NS: f64 = 5e9;
/// Then the period grows with the square of the time, up to this.
const SETTLED_PERIOD_NS: f64 = 1e7;
/// Samples a second that the recorder takes from all threads together, once the period has settled or before.
const BUDGET: f64 = 8000.0;
/// The number of busy threads is measured over this long.
const WINDOW_NS: u64 = 100_000_000;
/// Each change restarts the threads' countdowns, so the period moves in steps of this factor.
const STEP: f64 = 1.25;

pub struct Rate {
    shortest_ns: u64,
    is_auto: bool,
    /// The time and the CPU time that had been sampled, at the last restart and at the start of the window.
    start: (u64, u64),
    window: (u64, u64),
    busy_threads: f64,
}

impl Rate {
    pub fn new(shortest_ns: u64, is_auto: bool, now_ns: u64) -> Self {
        Self { shortest_ns, is_auto, start: (now_ns, 0), window: (now_ns, 0), busy_threads: 0.0 }
    }

    /// What follows is of interest by itself, as a new block is.
    pub fn restart(&mut self, now_ns: u64, sampled_ns: u64) {
        self.start = (now_ns, sampled_ns);
    }

    /// For threads on the CPU. `sampled_ns` is the weight of all their samples so far.
    pub fn period_ns(&mut self, now_ns: u64, sampled_ns: u64) -> u64 {
        let elapsed_ns = now_ns.saturating_sub(self.window.0);
        if elapsed_ns >= WINDOW_NS {
            self.busy_threads = sampled_ns.saturating_sub(self.window.1) as f64 / elapsed_ns as f64;
            self.window = (now_ns, sampled_ns);
        }
        let affordable_ns = self.in_steps(self.busy_threads * 1e9 / BUDGET, f64::ceil);
        self.after(sampled_ns.saturating_sub(self.start.1)).max(affordable_ns)
    }

    /// For looking at threads that wait, whose samples add up with the elapsed time.
    pub fn look_period_ns(&self, now_ns: u64) -> u64 {
        self.after(now_ns.saturating_sub(self.start.0))
    }

    fn after(&self, sampled_ns: u64) -> u64 {
        let period_ns = self.shortest_ns as f64 * (sampled_ns as f64 / DENSE_NS).powi(2);
        self.in_steps(period_ns, f64::floor).min(self.shortest_ns.max(SETTLED_PERIOD_NS as u64))
    }

    fn in_steps(&self, period_ns: f64, round: fn(f64) -> f64) -> u64 {
        const LONGEST_NS: f64 = 1e9;
        let steps = if self.is_auto { round((period_ns / self.shortest_ns as f64).log(STEP)).max(0.0) } else { 0.0 };
        (self.shortest_ns as f64 * STEP.powf(steps)).min(LONGEST_NS) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// The period after each 10 ms in which so many threads were busy.
    fn periods(rate: &mut Rate, threads: u64, seconds: u64) -> Vec<u64> {
        (1..=seconds * 100).map(|round| rate.period_ns(round * 10 * MS, threads * round * 10 * MS)).collect()
    }

    #[test]
    fn it_starts_dense_and_settles_until_it_is_restarted() {
        let mut rate = Rate::new(MS, true, 0);
        let periods = periods(&mut rate, 1, 20);
        assert!(periods[..500].iter().all(|&period| period == MS) && periods.is_sorted());
        assert_eq!((periods[1800], rate.look_period_ns(20_000 * MS)), (10 * MS, 10 * MS));
        rate.restart(20_000 * MS, 20_000 * MS);
        assert_eq!((rate.period_ns(21_000 * MS, 21_000 * MS), rate.look_period_ns(21_000 * MS)), (MS, MS));
    }

    #[test]
    fn many_threads_share_one_budget() {
        for threads in [16, 128, 256, 1024] {
            let periods = periods(&mut Rate::new(MS, true, 0), threads, 2);
            assert!(periods[10..].iter().all(|period| threads * 1000 * MS / period <= BUDGET as u64), "{threads}");
        }
    }

    #[test]
    fn a_number_keeps_its_meaning() {
        assert!(periods(&mut Rate::new(MS, false, 0), 256, 60).iter().all(|&period| period == MS));
    }
}
