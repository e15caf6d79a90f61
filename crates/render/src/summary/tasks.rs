//! Leaving out the waits of a server's own tasks and idle connections, which would outweigh its requests.

use profile::state::Wait;
use profile::{CallTree, Category, Clock, FrameFlags, Metric, Profile, Sample};
use rustc_hash::FxHashSet;

use crate::figures::{counted, duration};
use crate::labels::{Labels, Place};

/// Such waits hide nothing if they have less of the time than this.
const NOTABLE_SHARE: f64 = 0.1;

/// The profile without the time for which tasks were suspended outside the user's code, with a note that says so.
/// Nothing if that would change little, or if the user's code only hands its loop to a library: then that library's waits
/// are what the program is about.
pub fn without_background(profile: &Profile) -> Option<(Profile, String)> {
    if profile.metric != Metric::Time || profile.clock() != Clock::Async || profile.pooled.is_some() {
        return None;
    }
    // The line that starts a server is the user's, but what the server then waits for is not.
    let users = profile.innermost(|frame| profile.is_users(frame) && !frame.flags.contains(FrameFlags::RUNS_LOOP));
    let (launchers, category) =
        (profile.innermost(|frame| frame.flags.contains(FrameFlags::RUNS_LOOP)), profile.categories());
    let is_suspended = |sample: &Sample| matches!(category(sample), Category::Waiting(Wait::Await | Wait::Ready));
    let is_request =
        |sample: &Sample| users[sample.stack].is_some() && (launchers[sample.stack].is_none() || is_suspended(sample));
    let is_background = |sample: &Sample| is_suspended(sample) && users[sample.stack].is_none();
    let background = CallTree::of_samples(profile, is_background);
    if background.whole.value as f64 <= NOTABLE_SHARE * profile.total() as f64
        || !profile.samples.iter().any(is_request)
    {
        return None;
    }

    let tasks: FxHashSet<_> =
        profile.samples.iter().filter(|sample| is_background(sample)).map(|sample| sample.track).collect();
    // asyncio's own line says only that a task sleeps, or waits for an event.
    let is_asyncios = |file| profile.files[file].path.contains("/asyncio/");
    let lines = profile.innermost(|frame| frame.file.is_some_and(|file| !is_asyncios(file)));
    let places = background.by_stack(|stack| lines[stack].map(|frame| Place::of(&profile.frames[frame])));
    let longest = places.first().map(|&(place, _)| format!(", longest at {}", Labels::new(profile).place(place)));
    let note = format!(
        "This leaves out {} for which {} waited outside your code{}. `coresample report` has every task.",
        duration(background.whole.value),
        counted(tasks.len() as u64, "task"),
        longest.unwrap_or_default(),
    );
    let mut active = profile.clone();
    active.samples.retain(|sample| !is_background(sample));
    Some((active, note))
}
