//! Pointing an asyncio program to the async clock, since on the others a line that awaits has no time.

use profile::{Activity, Clock, Frame, Metric, Profile, Sample};

use crate::figures::percent;

const LOOP_FILES: [&str; 2] = ["/asyncio/base_events.py", "/asyncio/runners.py"];
/// The share of wall time in which a loop waits, from which on that is worth a note.
const NOTABLE_SHARE: f64 = 0.2;

/// Whether any sample was taken inside an event loop.
pub fn has_run(profile: &Profile) -> bool {
    let loops = profile.innermost(|frame| is_loops(profile, frame));
    profile.samples.iter().any(|sample| loops[sample.stack].is_some())
}

/// For a recording of wall time.
pub fn note(profile: &Profile) -> Option<String> {
    if profile.metric != Metric::Time || profile.clock() != Clock::Wall || profile.has_tasks() {
        return None;
    }
    let nearest = profile.innermost(|frame| is_loops(profile, frame) || profile.is_users(frame));
    let is_idle = |sample: &&Sample| {
        sample.activity == Activity::OffCpu
            && nearest[sample.stack].is_some_and(|id| is_loops(profile, &profile.frames[id]))
    };
    let share = profile.samples.iter().filter(is_idle).map(|sample| sample.value).sum::<u64>() as f64
        / profile.total().max(1) as f64;
    let was_tried = profile.runs.rows().iter().any(|run| run.notes.contains(&profile::Note::NoTasks));
    (share >= NOTABLE_SHARE && !was_tried).then(|| {
        format!(
            "{} of the time is an event loop that waited for its tasks. `--clock async` shows the lines that they awaited.",
            percent(share)
        )
    })
}

fn is_loops(profile: &Profile, frame: &Frame) -> bool {
    let in_uvloop =
        profile.functions[frame.function].module.is_some_and(|id| profile.modules[id].path.contains("/uvloop/"));
    in_uvloop || frame.file.is_some_and(|id| LOOP_FILES.iter().any(|ending| profile.files[id].path.ends_with(ending)))
}
