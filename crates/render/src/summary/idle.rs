//! Leaving out helper threads and idle workers, which in wall time would outweigh the program.

use profile::state::{self, Wait};
use profile::{Category, Clock, Frame, Layer, Metric, Profile, Sample, Table, Track, TrackId, TrackTotal};

use crate::figures::{counted, duration};

/// A helper runs or waits for the GIL for less than this share of its time. Starting one can take an interpreter's whole start.
const BUSY_SHARE: f64 = 0.1;
/// Helpers with less of the time than this hide nothing.
const NOTABLE_SHARE: f64 = 0.1;

/// The profile without the threads that ran none of the user's code and mostly waited, and without workers' waits for
/// work; with a note that says so.
/// Nothing if that would change little, or if no thread is known to have run the user's code.
pub fn without_helpers(profile: &Profile) -> Option<(Profile, String)> {
    if profile.metric != Metric::Time || profile.clock() != Clock::Wall || profile.pooled.is_some() {
        return None;
    }
    let users = profile.innermost(|frame| profile.is_users(frame));
    let mut is_users = profile.tracks.map(|_| false);
    profile.samples.iter().for_each(|sample| is_users[sample.track] |= users[sample.stack].is_some());
    let times = profile.track_totals();
    let helpers: Table<TrackId, _> = times.iter().map(|(thread, time)| !is_users[thread] && is_idle(time)).collect();
    let is_helper = |thread| helpers[thread];
    let is_between_tasks = between_tasks(profile);
    let is_left_out = |sample: &Sample| is_helper(sample.track) || is_between_tasks(sample);
    let mut idle = profile.tracks.map(|_| 0);
    profile.samples.iter().filter(|sample| is_left_out(sample)).for_each(|sample| idle[sample.track] += sample.value);
    let idle_ns: u64 = idle.rows().iter().sum();
    if !is_users.rows().contains(&true) || idle_ns as f64 <= NOTABLE_SHARE * profile.total() as f64 {
        return None;
    }

    let mut active = profile.clone();
    active.samples.retain(|sample| !is_left_out(sample));
    let note = format!(
        "This leaves out {} in {} that {}. `coresample report` has every thread.",
        duration(idle_ns),
        counted(idle.rows().iter().filter(|&&ns| ns > 0).count() as u64, "thread"),
        match idle.iter().any(|(thread, &ns)| ns > 0 && !is_helper(thread)) {
            true => "waited for work, or mostly waited and ran none of your code",
            false => "mostly waited and ran none of your code",
        },
    );
    Some((active, note))
}

/// Tells the waits of an executor's workers for a task, and those of threads that only serve a library.
fn between_tasks(profile: &Profile) -> impl Fn(&Sample) -> bool {
    let function = |frame: &Frame| &profile.functions[frame.function];
    let idle = profile.innermost(|frame| function(frame).is_state() && function(frame).name == state::IDLE);
    let python = profile.innermost(|frame| function(frame).layer.is_python());
    let users_python = profile.innermost(|frame| function(frame).layer.is_python() && profile.is_users(frame));
    let (mut runs_python, mut runs_users) = (profile.processes.map(|_| false), profile.tracks.map(|_| false));
    for sample in &profile.samples {
        runs_python[profile.tracks[sample.track].process] |= python[sample.stack].is_some();
        runs_users[sample.track] |= users_python[sample.stack].is_some();
    }
    let category = profile.categories();
    move |sample| {
        let Track { process, tid, .. } = profile.tracks[sample.track];
        let is_extra = runs_python[process] && tid != profile.processes[process].pid;
        let only_serves = is_extra && (python[sample.stack].is_none() || !runs_users[sample.track]);
        let is_blocked = matches!(category(sample), Category::Waiting(Wait::Lock | Wait::Sleep | Wait::Io));
        idle[sample.stack].is_some() || only_serves && is_blocked
    }
}

fn is_idle(time: &TrackTotal) -> bool {
    let is_busy =
        |category: &Category| category.layer() != Layer::OffCpu || matches!(category, Category::Waiting(Wait::Gil));
    let busy_ns: u64 = Category::all().filter(is_busy).map(|category| time.split.get(category)).sum();
    (busy_ns as f64) < BUSY_SHARE * time.weight.value as f64
}
