//! Leaving out the helper threads of pools and libraries, which in wall time would outweigh the program.

use profile::state::Wait;
use profile::{Clock, Layer, Profile, Spent, ThreadTime};

use crate::figures::{counted, duration};

/// A helper runs or waits for the GIL for less than this share of its time. Starting one can take an interpreter's whole start.
const BUSY_SHARE: f64 = 0.1;
/// Helpers with less of the time than this hide nothing.
const NOTABLE_SHARE: f64 = 0.1;

/// The profile without the threads that ran none of the user's code and mostly waited, with a note that says so.
/// Nothing if that would change little, or if no thread is known to have run the user's code.
pub fn without_helpers(profile: &Profile) -> Option<(Profile, String)> {
    if profile.clock() != Clock::Wall || profile.pooled.is_some() {
        return None;
    }
    let users = profile.innermost(|frame| profile.is_users(frame));
    let mut is_users = profile.threads.map(|_| false);
    profile.samples.iter().for_each(|sample| is_users[sample.thread] |= users[sample.stack].is_some());
    let times = profile.thread_times();
    let is_helper = |thread| !is_users[thread] && is_idle(&times[thread]);
    let helpers_ns: Vec<_> = times.iter().filter(|&(id, _)| is_helper(id)).map(|(_, time)| time.weight.ns).collect();
    let idle_ns: u64 = helpers_ns.iter().sum();
    if !is_users.rows().contains(&true) || idle_ns as f64 <= NOTABLE_SHARE * profile.total_ns() as f64 {
        return None;
    }

    let mut active = profile.clone();
    active.samples.retain(|sample| !is_helper(sample.thread));
    let note = format!(
        "This leaves out {} in {} that mostly waited and ran none of your code. `coresample report` has every thread.",
        duration(idle_ns),
        counted(helpers_ns.len() as u64, "thread"),
    );
    Some((active, note))
}

fn is_idle(time: &ThreadTime) -> bool {
    let is_busy = |spent: &Spent| spent.layer() != Layer::OffCpu || matches!(spent, Spent::Waiting(Wait::Gil));
    let busy_ns: u64 = Spent::all().filter(is_busy).map(|spent| time.split.ns(spent)).sum();
    (busy_ns as f64) < BUSY_SHARE * time.weight.ns as f64
}
