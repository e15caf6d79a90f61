use coresample_profile::recording::{self, Detail};
use coresample_profile::*;

use crate::profiles::*;
use crate::recording::recorded;

#[test]
fn a_recording_of_tasks_has_the_views_of_all_clocks() {
    let mut profile = profile_of(&[("py_loop", 2), ("py_loop;[off cpu]", 8), ("py_task;[off cpu]", 9), ("py_task", 1)]);
    profile.runs[RunId(0)].clock = Clock::Async;
    let task = profile.tracks.push(Track { kind: TrackKind::Task, ..Track::thread(ProcessId(0), 7, "Task-1") });
    profile.tracks.push(Track::thread(ProcessId(0), 9, "after the task"));
    (profile.samples[1].activity, profile.samples[2].activity) = (Activity::OffCpu, Activity::OffCpu);
    (profile.samples[2].track, profile.samples[3].track) = (task, task);

    let read = recording::read(&recorded(&profile, 2)[..], Detail::Samples).unwrap();
    assert_eq!((&read.runs, &read.tracks, &read.samples), (&profile.runs, &profile.tracks, &profile.samples));
    let view = |clock| stacks(&filter::on_clock(read.clone(), clock));
    assert_eq!(view(Clock::Cpu), ["py_loop"]);
    assert_eq!(view(Clock::Wall), ["py_loop", "py_loop;[off cpu]"]);
    assert_eq!(view(Clock::Async), ["py_task;[off cpu]", "py_task"]);
}
