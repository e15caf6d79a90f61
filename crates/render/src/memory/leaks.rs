//! Likely leaks: lines whose live memory grows steadily for much of a process's life, and still does at its end.
//!
//! That leaves out a cache that fills and then stays level, a table that is built in one phase, and a buffer that is
//! filled and emptied by turns. It cannot leave out a result that the program collects from start to end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use profile::{FrameId, Metric, ProcessId, Profile, StackId, Table, Weight};

use crate::labels::Place;

/// The growth must last for this share of the process's instants, for this many, and for this long.
const LEAST_PART: f64 = 0.4;
const LEAST_INSTANTS: usize = 8;
const LEAST_NS: u64 = 200_000_000;
/// In this last share of its instants, a program may be freeing its data on the way out.
const TEARDOWN_PART: f64 = 0.15;
/// Growth starts where the line last had no more than this share of it.
const START_SHARE: f64 = 0.05;
/// Each quarter of the time must bring this share of the growth, and no step may take more than this back.
const QUARTER_SHARE: f64 = 0.08;
const SETBACK_SHARE: f64 = 0.25;
const LEAST_BYTES: u64 = 1_000_000;
const NOISE_DEVIATIONS: f64 = 3.0;

pub struct Leak {
    pub frame: FrameId,
    pub growth: Weight,
    pub bytes_per_second: u64,
}

/// The largest first. A line that leaks in several processes is given once, with their sum.
pub fn likely(profile: &Profile, holders: &Table<StackId, FrameId>) -> Vec<Leak> {
    // Imports grow steadily too, for most of a short run.
    let importing = profile.innermost(|frame| {
        profile.file_of(frame).is_some_and(|file| profile.files[file].path.starts_with("<frozen importlib"))
    });
    let mut instants = BTreeMap::<ProcessId, BTreeSet<u64>>::new();
    let mut lines = BTreeMap::<(Place, ProcessId), (FrameId, BTreeMap<u64, Weight>)>::new();
    for sample in profile.samples_of(Metric::Live).filter(|_| profile.pooled.is_none()) {
        let (process, frame) = (profile.tracks[sample.track].process, holders[sample.stack]);
        instants.entry(process).or_default().insert(sample.time_ns);
        if importing[sample.stack].is_none() {
            let (_, live) =
                lines.entry((Place::of(&profile.frames[frame]), process)).or_insert((frame, BTreeMap::new()));
            *live.entry(sample.time_ns).or_default() += Weight::of(sample);
        }
    }
    let mut leaks = BTreeMap::<Place, Leak>::new();
    for ((place, process), (frame, live)) in lines {
        let at = |&time_ns: &u64| (time_ns, live.get(&time_ns).copied().unwrap_or_default());
        if let Some((growth, ns)) = steady_growth(&instants[&process].iter().map(at).collect::<Vec<_>>()) {
            let leak = leaks.entry(place).or_insert(Leak { frame, growth: Weight::default(), bytes_per_second: 0 });
            leak.growth += growth;
            leak.bytes_per_second =
                leak.bytes_per_second.saturating_add((growth.value as f64 * 1e9 / ns as f64) as u64);
        }
    }
    let mut leaks: Vec<_> = leaks.into_values().collect();
    leaks.sort_by_key(|leak| Reverse(leak.growth.value));
    leaks
}

/// By how much, and over how many nanoseconds. `series` has the live memory at evenly spaced instants.
fn steady_growth(series: &[(u64, Weight)]) -> Option<(Weight, u64)> {
    let bytes = |index: usize| series[index].1.value as f64;
    let teardown = (series.len() as f64 * TEARDOWN_PART).ceil() as usize;
    let end = (series.len().saturating_sub(teardown + 1)..series.len()).max_by_key(|&index| series[index].1.value)?;
    let lowest = (0..end).map(bytes).reduce(f64::min)?;
    let start = (0..end).rfind(|&index| bytes(index) <= lowest + START_SHARE * (bytes(end) - lowest))?;
    let ((start_ns, first), (end_ns, last)) = (series[start], series[end]);
    // Blocks that were live at both ends add no noise to the difference, but nothing says which those are.
    let growth =
        Weight { value: last.value.checked_sub(first.value)?, variance: first.variance + last.variance, ..last };

    let (steps, gain) = (end - start, growth.value as f64);
    let is_long =
        steps >= LEAST_INSTANTS && steps as f64 >= LEAST_PART * series.len() as f64 && end_ns - start_ns >= LEAST_NS;
    let is_large = growth.value >= LEAST_BYTES && gain > NOISE_DEVIATIONS * growth.variance.sqrt();
    let quarter = |number: usize| bytes(start + steps * number / 4);
    let is_steady = (0..4).all(|number| quarter(number + 1) - quarter(number) >= QUARTER_SHARE * gain)
        && (0..end).all(|index| bytes(index) - bytes(index + 1) <= SETBACK_SHARE * gain);
    (is_long && is_large && is_steady).then_some((growth, end_ns - start_ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The growth in megabytes of a line that has `live(second)` of them, sampled every half megabyte.
    fn growth(live: impl Fn(u64) -> u64) -> Option<u64> {
        let weight = |value: u64| Weight { value, samples: value / 500_000, variance: value as f64 * 5e5 };
        let series: Vec<_> = (0..24).map(|second| (second * 1_000_000_000, weight(live(second) * 1_000_000))).collect();
        steady_growth(&series).map(|(growth, _)| growth.value / 1_000_000)
    }

    #[test]
    fn steady_growth_is_a_leak() {
        assert_eq!(growth(|second| 10 * second), Some(220));
        assert_eq!(growth(|second| 500 + 10 * second), Some(220), "beside a large base");
        assert_eq!(growth(|second| 10 * second.saturating_sub(10)), Some(130), "after a setup");
        assert_eq!(growth(|second| if second < 22 { 10 * second } else { 0 }), Some(200), "freed on the way out");
        assert_eq!(growth(|second| 10 * second + 15 * (second % 2)), Some(245), "with temporaries");
    }

    #[test]
    fn other_shapes_are_not() {
        assert_eq!(growth(|second| 10 * second.min(14)), None, "a cache that is full");
        assert_eq!(growth(|second| 100 * u64::from(second > 8)), None, "one step");
        assert_eq!(growth(|second| 50 * second.saturating_sub(18)), None, "the last phase");
        assert_eq!(growth(|second| 10 * (second % 12)), None, "filled and emptied");
        assert_eq!(growth(|second| second / 6), None, "within the noise");
        assert_eq!(growth(|_| 100), None);
    }
}
