//! Untouched memory in tables. A row of its own would not say whose it is, so it is a column of the rows that have it.

use std::borrow::Cow;

use profile::{Activity, Profile, Sample, state};

/// The profile with `[untouched]` taken off its stacks. Its samples keep their activity.
pub fn without_frames(profile: &Profile) -> Cow<'_, Profile> {
    if !profile.samples.iter().any(is_untouched) {
        return Cow::Borrowed(profile);
    }
    let mut shortened = profile.clone();
    for sample in shortened.samples.iter_mut().filter(|sample| is_untouched(sample)) {
        let stack = profile.stacks[sample.stack];
        sample.stack =
            stack.parent.filter(|_| profile.function_of(stack.frame).name == state::UNTOUCHED).unwrap_or(sample.stack);
    }
    Cow::Owned(shortened)
}

/// The profile of the untouched memory alone, if there is any.
pub fn only(profile: &Profile) -> Option<Profile> {
    let samples: Vec<_> = profile.samples.iter().copied().filter(is_untouched).collect();
    (!samples.is_empty()).then(|| Profile { samples, pooled: None, ..profile.clone() })
}

fn is_untouched(sample: &Sample) -> bool {
    sample.activity == Activity::Untouched
}
