//! Bounding the page's size. The total, each thread's time and each line's self time stay exact.

use std::borrow::Cow;

use profile::{
    Activity, Cause, Estimate, Frame, FrameId, Metric, NewStacks, Profile, Sample, Stack, StackId, Table, TrackId,
    Weight, state,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::figures::{count, percent};

/// Stands for callers that were left out.
const THINNED: &str = "[thinned]";

#[derive(Clone, Copy)]
pub struct Limits {
    pub samples: usize,
    pub stacks: usize,
}

/// What samples of one stack must share to be merged.
type Class = (TrackId, Metric, Activity, Option<Cause>);

fn class(sample: &Sample) -> Class {
    (sample.track, sample.metric, sample.activity, sample.cause)
}

/// The profile within the limits, and notes on what that took.
pub fn thinned(profile: &Profile, limits: Limits) -> (Cow<'_, Profile>, Vec<String>) {
    let (mut profile, mut notes) = (Cow::Borrowed(profile), Vec::new());
    let too_long = profile.samples.len() > limits.samples;
    if !too_long && profile.stacks.len() <= limits.stacks {
        return (profile, notes);
    }

    // Each pair of a thread and a stack needs a sample of its own, so pairs may take only half of the room.
    let pairs: FxHashSet<_> = profile.samples.iter().map(|sample| (class(sample), sample.stack)).collect();
    let most_pairs = if too_long { limits.samples / 2 } else { usize::MAX };
    let (pairs, shortened) = shorten_rare_stacks(profile.to_mut(), &pairs, limits.stacks, most_pairs);
    if too_long {
        let before = profile.samples.len();
        let group = before.div_ceil(limits.samples - pairs.min(most_pairs));
        profile.to_mut().samples = merge_like_samples(&profile.samples, group);
        notes.push(format!(
            "The timeline was thinned to keep this page small: each point stands for up to {} like samples of the {}. \
             Figures for a selected range are approximate. Use --from and --to to look at a part in full.",
            count(group as u64),
            count(before as u64),
        ));
    }
    if shortened > 0.0 {
        notes.push(format!(
            "The rarest stacks, with {} of the {}, were thinned to keep this page small: {THINNED} stands for some \
             of their callers, whose totals are therefore low. Self times are exact; `coresample report` has all.",
            percent(shortened),
            if profile.has_allocations() { "time or memory" } else { "time" },
        ));
    }
    (profile, notes)
}

/// Returns how many pairs are left, and the share that is in the stacks that lost frames.
fn shorten_rare_stacks(
    profile: &mut Profile,
    pairs: &FxHashSet<(Class, StackId)>,
    most_stacks: usize,
    most_pairs: usize,
) -> (usize, f64) {
    let gap = profile.frames.push(Frame::of(profile.functions.push(state::function(THINNED))));
    let shares = greatest_shares(profile);
    // The sort is stable, so a stack never comes before its parent.
    let mut heaviest: Vec<_> = profile.stacks.iter().map(|(id, _)| id).filter(|&id| shares[id] > 0.0).collect();
    heaviest.sort_by(|&one, &other| shares[other].total_cmp(&shares[one]));
    heaviest.truncate(most_stacks);
    let mut is_leaf = profile.stacks.map(|_| false);
    pairs.iter().for_each(|&(_, stack)| is_leaf[stack] = true);
    loop {
        let (stacks, new_ids) = keep_only(&profile.stacks, &heaviest, &is_leaf, gap);
        let pairs = pairs.iter().map(|&(thread, stack)| (thread, new_ids[stack])).collect::<FxHashSet<_>>().len();
        if heaviest.is_empty() || (stacks.len() <= most_stacks && pairs <= most_pairs) {
            profile.stacks = stacks;
            profile.samples.iter_mut().for_each(|sample| sample.stack = new_ids[sample.stack]);
            let in_gap = profile.innermost(|frame| *frame == profile.frames[gap]);
            let share_of = |metric| {
                let part = profile.samples_of(metric).filter(|sample| in_gap[sample.stack].is_some());
                part.map(Weight::of).sum::<Weight>().share_of(profile.samples_of(metric).map(Weight::of).sum())
            };
            return (pairs, Metric::ALL.map(share_of).into_iter().fold(0.0, f64::max));
        }
        heaviest.truncate(heaviest.len() * 2 / 3);
    }
}

/// For each stack, the greatest share of any metric that ends there or below.
fn greatest_shares(profile: &Profile) -> Table<StackId, f64> {
    let mut shares = profile.stacks.map(|_| 0.0f64);
    for metric in Metric::ALL.into_iter().filter(|&metric| profile.samples_of(metric).next().is_some()) {
        let inclusive = profile.inclusive_values(metric);
        let whole: u64 = profile.samples_of(metric).map(|sample| sample.value).sum();
        inclusive.iter().for_each(|(id, &value)| shares[id] = shares[id].max(value as f64 / whole.max(1) as f64));
    }
    shares
}

/// A tree of the `kept` stacks, and the new id of each leaf. Any other leaf goes below its nearest kept ancestor,
/// with `gap` for the frames between.
fn keep_only(
    old: &Table<StackId, Stack>,
    kept: &[StackId],
    is_leaf: &Table<StackId, bool>,
    gap: FrameId,
) -> (Table<StackId, Stack>, Table<StackId, StackId>) {
    let mut is_kept = old.map(|_| false);
    kept.iter().for_each(|&id| is_kept[id] = true);
    let mut stacks = NewStacks::default();
    let (mut nearest_kept, mut new_ids) = (old.map(|_| None), old.map(|_| StackId(0)));
    for (id, &Stack { parent, frame }) in old.iter() {
        let above = parent.and_then(|parent| nearest_kept[parent]);
        if is_kept[id] || is_leaf[id] {
            let skips_frames = parent.is_some_and(|parent| !is_kept[parent]);
            let parent = if skips_frames { Some(stacks.child(above, gap)) } else { above };
            new_ids[id] = stacks.child(parent, frame);
        }
        nearest_kept[id] = if is_kept[id] { Some(new_ids[id]) } else { above };
    }
    (stacks.finish(), new_ids)
}

/// Each `group` samples of one thread and stack become one, at the time of the middle one. Frequent stacks thus keep
/// a fine timeline, and no stack's time changes.
fn merge_like_samples(samples: &[Sample], group: usize) -> Vec<Sample> {
    let mut merged = Vec::<Sample>::new();
    let mut open = FxHashMap::<_, (usize, usize)>::default();
    for sample in samples {
        let (row, members) = open.entry((class(sample), sample.stack)).or_default();
        if *members == 0 {
            *row = merged.len();
            merged.push(Sample { value: 0, count: 0, estimate: Estimate::default(), ..*sample });
        }
        let sum = &mut merged[*row];
        sum.absorb(sample);
        if *members == group / 2 {
            sum.time_ns = sample.time_ns;
        }
        *members = (*members + 1) % group;
    }
    merged
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use profile::Builder;
    use proptest::prelude::*;

    use super::*;

    fn profile_of(samples: &[(Vec<u8>, u32, u64)]) -> Profile {
        let mut builder = Builder::default();
        for (time_ns, (path, thread, value)) in (0..).zip(samples) {
            let frames: Vec<_> = path.iter().map(|name| builder.state(&name.to_string())).collect();
            let (stack, thread) = (builder.stack_of(frames).unwrap(), TrackId(*thread));
            builder.profile.samples.push(Sample::new(Metric::Time, *value, time_ns, thread, stack));
        }
        builder.profile
    }

    fn self_times(profile: &Profile) -> BTreeMap<(TrackId, FrameId), (u64, u32)> {
        let mut times = BTreeMap::<_, (u64, u32)>::new();
        for sample in &profile.samples {
            let (ns, count) = times.entry((sample.track, profile.stacks[sample.stack].frame)).or_default();
            (*ns, *count) = (*ns + sample.value, *count + sample.count);
        }
        times
    }

    proptest! {
        #[test]
        fn thinning_is_bounded_exact_and_declared(
            samples in prop::collection::vec((prop::collection::vec(0..4u8, 1..7), 0..3u32, 1..1000u64), 0..300),
        ) {
            let whole = profile_of(&samples);
            let (thin, notes) = thinned(&whole, Limits { samples: 100, stacks: 60 });
            prop_assert!(thin.samples.len() <= 100 && thin.stacks.len() <= 60);
            prop_assert_eq!(self_times(&thin), self_times(&whole));
            prop_assert_eq!(notes.is_empty(), whole.samples.len() <= 100 && whole.stacks.len() <= 60);
        }
    }

    #[test]
    fn phases_of_a_long_run_stay_where_they_were() {
        let samples: Vec<_> = (0..10_000).map(|time| (vec![0, 1 + u8::from(time >= 4000)], 0, 5)).collect();
        let whole = profile_of(&samples);
        let (thin, notes) = thinned(&whole, Limits { samples: 100, stacks: 60 });
        assert_eq!(thin.stacks, whole.stacks);
        assert!(thin.samples.iter().all(|sample| (sample.time_ns >= 4000) == (sample.stack == StackId(2))));
        assert_eq!(notes.len(), 1);
    }
}
