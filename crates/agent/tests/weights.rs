//! The arithmetic of weights. The library itself cannot be linked into a test, whose libc it would hook.

#[path = "../src/sampler/weights.rs"]
mod weights;

use proptest::prelude::*;
use weights::{CpuTime, Interruption, Weights};

const MS: u64 = 1_000_000;
const TICK_NS: u64 = 4 * MS;

/// A thread whose clocks the test moves.
struct Thread {
    weights: Weights,
    ticked: CpuTime,
    exact_ns: u64,
    now: Interruption,
}

impl Thread {
    fn new(period_ns: u64, seed: u64) -> Self {
        let (ticked, exact_ns) = (time(70 * MS, 30 * MS), 99 * MS);
        let weights = Weights::new(period_ns, TICK_NS, ticked, exact_ns, seed);
        Self { weights, ticked, exact_ns, now: Interruption::default() }
    }

    fn run(&mut self, time_ns: u64) {
        self.exact_ns += time_ns;
        self.now = Interruption { time_ns: self.now.time_ns + time_ns, registers_hash: self.now.registers_hash + 1 };
    }

    /// A tick that falls on the present instant.
    fn tick_now(&mut self, in_kernel: bool) -> Option<CpuTime> {
        *if in_kernel { &mut self.ticked.kernel_ns } else { &mut self.ticked.user_ns } += TICK_NS;
        self.weights.on_tick(self.now, self.ticked, || Some(self.exact_ns))
    }

    fn tick(&mut self, in_kernel: bool) -> Option<CpuTime> {
        self.run(TICK_NS);
        self.tick_now(in_kernel)
    }

    fn perf(&mut self) -> Option<CpuTime> {
        self.weights.on_perf(self.now)
    }

    fn charge(&mut self, cost_ns: u64) {
        self.weights.charge(self.now.time_ns, self.now.time_ns + cost_ns);
    }
}

fn time(user_ns: u64, kernel_ns: u64) -> CpuTime {
    CpuTime { user_ns, kernel_ns }
}

fn sum(weights: impl IntoIterator<Item = Option<CpuTime>>) -> CpuTime {
    weights.into_iter().flatten().fold(time(0, 0), |a, b| time(a.user_ns + b.user_ns, a.kernel_ns + b.kernel_ns))
}

#[test]
fn perf_takes_over_user_time_and_gives_it_back() {
    let mut thread = Thread::new(MS, 1);
    assert_eq!(thread.tick(false), Some(time(TICK_NS, 0)));
    assert_eq!([thread.perf(), thread.perf()], [Some(time(MS / 2, 0)), Some(time(MS, 0))]);
    assert_eq!([thread.tick(false), thread.tick(true)], [None, Some(time(0, TICK_NS))]);
    thread.weights.leave_perf();
    assert_eq!(thread.tick(false), Some(time(TICK_NS, 0)));
}

#[test]
fn a_tick_within_the_delivery_of_a_perf_signal_is_not_kernel_time() {
    let mut thread = Thread::new(MS, 1);
    thread.run(TICK_NS);
    thread.perf();
    // The sample takes longer than an echo may lag, so that must count from its end.
    thread.charge(MS);
    thread.now.time_ns += MS + 1000;
    assert_eq!(thread.tick_now(true), None);
    assert_eq!(thread.tick(true), Some(time(0, TICK_NS)));
}

#[test]
fn only_a_second_slow_sample_earns_a_rest_and_kernel_time_does_not_wait_for_it() {
    let mut thread = Thread::new(MS, 1);
    thread.charge(3 * MS);
    assert_eq!(thread.tick(false), Some(time(TICK_NS, 0)));
    thread.charge(3 * MS);
    assert_eq!([thread.tick(false), thread.tick(true), thread.tick(false)], [None, Some(time(0, TICK_NS)), None]);
    assert_eq!(thread.tick(false), Some(time(3 * TICK_NS, 0)));
}

#[test]
fn ticks_are_corrected_by_the_exact_clock_within_bounds() {
    for (run_ns, expected_ns) in [(5 * MS, 5 * MS), (3 * MS, 3 * MS), (40 * MS, 6 * MS), (MS / 10, 2 * MS)] {
        let mut thread = Thread::new(MS, 1);
        let mut tick = || {
            thread.run(run_ns);
            thread.tick_now(false)
        };
        let last = (0..10_000).filter_map(|_| tick()).last().unwrap();
        assert!(last.user_ns.abs_diff(expected_ns) < MS / 100, "{last:?} for {run_ns} ns between ticks");
    }
}

#[test]
fn the_exact_clock_is_due_at_once_and_then_only_after_a_while() {
    let mut weights = Thread::new(MS, 1).weights;
    let due = (5..250).filter(|now| weights.is_clock_due(now * MS));
    assert_eq!(due.collect::<Vec<_>>(), [5, 85, 165, 245]);
}

#[test]
fn a_clock_that_steps_back_gives_no_time_twice() {
    let mut thread = Thread::new(MS, 1);
    thread.ticked.kernel_ns -= 2 * TICK_NS;
    thread.exact_ns -= 2 * TICK_NS;
    assert_eq!([thread.tick(true), thread.tick(true), thread.tick(true)], [None, None, Some(time(0, TICK_NS))]);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn resting_and_postponing_lose_no_time_and_keep_its_kind(
        steps in prop::collection::vec((any::<bool>(), any::<bool>(), 0..10 * MS), 0..200),
    ) {
        let mut thread = Thread::new(MS, 1);
        let (first, mut taken) = (thread.ticked, Vec::new());
        for (in_kernel, is_missed, cost_ns) in steps {
            let Some(weight) = thread.tick(in_kernel) else { continue };
            prop_assert_eq!((weight.user_ns > 0, weight.kernel_ns > 0), (!in_kernel, in_kernel));
            if is_missed {
                thread.weights.postpone(weight);
            } else {
                thread.charge(cost_ns);
                taken.push(Some(weight));
            }
        }
        // Longer than any rest.
        taken.extend((0..20).map(|turn| thread.tick(turn == 0)));
        let spent = time(thread.ticked.user_ns - first.user_ns, thread.ticked.kernel_ns - first.kernel_ns);
        prop_assert_eq!(sum(taken), spent);
    }

    #[test]
    fn below_the_tick_rate_periodic_work_gets_its_share(
        period_ns in 5 * MS..100 * MS,
        cycle in 2..=10usize,
        seed in any::<u64>(),
    ) {
        const CYCLES: usize = 2000;
        let mut thread = Thread::new(period_ns, seed);
        let weights: Vec<_> = (0..CYCLES * cycle).map(|_| thread.tick(false)).collect();
        prop_assert!(weights.iter().flatten().all(|weight| *weight == time(period_ns, 0)));
        let expected = (CYCLES as u64 * TICK_NS) as f64 / period_ns as f64;
        for phase in 0..cycle {
            let found = weights.iter().skip(phase).step_by(cycle).flatten().count() as f64;
            prop_assert!((found - expected).abs() < 5.0 * expected.sqrt(), "{found} samples, not {expected}");
        }
    }
}

/// Seeded, so that a failure can be repeated.
fn config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
