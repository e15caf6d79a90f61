//! Notes on the length of a run and on the machine that it had.

use profile::{Activity, CallTree, Clock, Ending, Engine, Function, Run, Weight, state};

use crate::figures::{count, counted, percent};

/// With this many samples no share has a margin above 3 points.
const ENOUGH_SAMPLES: u64 = 1000;
/// A thread's first samples come at the kernel's tick rate, so fewer than these do not show the rate of a longer run.
const STEADY_SAMPLES: u64 = 100;
/// Smaller disturbances are within the noise of most profiles.
const NOTABLE_SHARE: f64 = 0.02;
/// Clocks that count in ticks give a short run a few milliseconds of anything.
const NOTABLE_NS: u64 = 50_000_000;
/// Every pool spins a little.
const SPINNING_SHARE: f64 = 0.15;

pub fn too_few_samples(tree: &CallTree) -> Option<String> {
    let Weight { value: ns, samples, variance } = tree.whole;
    if samples >= ENOUGH_SAMPLES {
        return None;
    }
    let run = tree.profile.runs.rows().first();
    let rate = run.map(|run| match run.engine {
        Engine::Timer if run.machine.tick_hz > 0 => run.rate.min(run.machine.tick_hz),
        _ => run.rate,
    });
    let period_s = match samples {
        STEADY_SAMPLES.. => ns as f64 / samples as f64 / 1e9,
        _ => 1.0 / f64::from(rate.filter(|&rate| rate > 0).unwrap_or(1000)),
    };
    let needed_s = (period_s * ENOUGH_SAMPLES as f64 * 10.0).round().max(1.0) / 10.0;
    if samples == 0 {
        return Some(format!("There are no samples. A useful profile needs about {needed_s} s of work."));
    }
    let half = Weight { value: ns / 2, samples: samples / 2, variance: variance / 2.0 };
    let points = tree.margin_of(half) * 100.0;

    // Asking for more helps only where the rate that was asked for is reached.
    let faster = if run.is_some_and(|run| run.engine != Engine::Timer && period_s * f64::from(run.rate) < 1.5) {
        ", or raise --rate"
    } else {
        ""
    };
    Some(format!(
        "Only {}: shares may be off by {}. For {}, profile about {needed_s} s of work{faster}.",
        counted(samples, "sample"),
        counted(points.round().max(1.0) as u64, "point"),
        count(ENOUGH_SAMPLES),
    ))
}

pub fn lost_time(tree: &CallTree) -> Option<String> {
    let samples = tree.profile.samples.iter();
    let lost: Weight = samples.filter(|sample| sample.activity == Activity::Lost).map(Weight::of).sum();
    let share = lost.share_of(tree.whole);
    (share >= NOTABLE_SHARE && lost.value >= NOTABLE_NS).then(|| {
        format!("{} of the time was spent but not sampled. It is shown as [lost], under no function.", percent(share))
    })
}

fn share_in_state(tree: &CallTree, name: &str) -> Option<f64> {
    let is_mark = |function: &Function| function.is_state() && function.name == name;
    // Most profiles have no such state, and need no pass over their stacks.
    tree.profile.functions.rows().iter().find(|function| is_mark(function))?;
    let (_, cost) = tree.by_frame(|frame| is_mark(&tree.profile.functions[frame.function]).then_some(())).pop()?;
    Some(cost.total.share_of(tree.whole))
}

pub fn spinning(tree: &CallTree) -> Option<String> {
    let share = share_in_state(tree, state::SPIN_WAIT)?;
    (share >= SPINNING_SHARE).then(|| {
        format!(
            "{} of the time is [spin wait]: threads of a pool kept a CPU busy while they waited. \
             Try fewer threads (OMP_NUM_THREADS), or leave it out with --ignore '[spin wait]'.",
            percent(share)
        )
    })
}

pub fn truncation(tree: &CallTree) -> Option<String> {
    let share = share_in_state(tree, state::TRUNCATED)?;
    (share >= NOTABLE_SHARE).then(|| {
        format!(
            "{} of the {} is in stacks too deep to keep whole. [truncated] stands for their middle.",
            percent(share),
            tree.profile.unit().quantity()
        )
    })
}

/// What suggests that recordings were merged by mistake.
pub fn mismatches(runs: &[Run]) -> impl Iterator<Item = String> {
    let has = |clock| runs.iter().any(|run| run.clock == clock);
    let clocks = (has(Clock::Cpu) && (has(Clock::Wall) || has(Clock::Async))).then(|| {
        "Some of the recordings have wall time and some only CPU time. --clock cpu shows what they all have.".into()
    });
    let ranked = || runs.iter().filter(|run| run.rank.is_some());
    let latest = ranked().max_by_key(|run| run.started_unix_ns);
    let stale = latest.map_or(0, |latest| ranked().filter(|run| !run.overlaps(latest)).count());
    let stale = (stale > 0).then(|| {
        format!(
            "{} ended before the last rank started, and may be left from an earlier job.",
            counted(stale as u64, "rank")
        )
    });
    clocks.into_iter().chain(stale)
}

pub fn distortions(runs: &[Run]) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(share) = worst(runs, |_, ending| ending.throttled_ns) {
        notes.push(format!(
            "A CPU quota held the program back for {} of the run, which stretches its elapsed time. \
             Raise the quota, or use fewer threads.",
            percent(share)
        ));
    }
    if let Some(share) = worst(runs, |run, ending| ending.steal_ns / u64::from(run.machine.cpus.max(1))) {
        notes.push(format!(
            "The hypervisor took {} of this machine's CPU time (steal time), so times may read high. \
             Repeat the run when the host is quieter.",
            percent(share)
        ));
    }
    let mut governors = runs.iter().filter_map(|run| run.machine.governor.as_deref());
    if let Some(governor) = governors.find(|governor| !["performance", "userspace"].contains(governor)) {
        notes.push(format!(
            "The CPU's frequency follows the load (governor {governor}), so times vary between runs. \
             The performance governor holds it steadier."
        ));
    }
    notes
}

/// The largest share of any run's duration that a disturbance took, if that is notable.
fn worst(runs: &[Run], disturbed_ns: impl Fn(&Run, &Ending) -> u64) -> Option<f64> {
    let shares = runs.iter().filter_map(|run| {
        let ending = run.ending.as_ref()?;
        let ns = disturbed_ns(run, ending);
        (ns >= NOTABLE_NS).then(|| ns as f64 / ending.duration_ns.max(1) as f64)
    });
    shares.filter(|&share| share >= NOTABLE_SHARE).reduce(f64::max)
}
