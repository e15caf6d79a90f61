use coresample_profile::recording::{Detail, Writer, read};
use coresample_profile::*;

use crate::profiles::*;
use crate::recording::recorded;

fn mark(profile: &mut Profile, time_ms: u64, thread: Option<u32>, kind: MarkKind) {
    profile.marks.push(Mark { run: RunId(0), time_ns: time_ms * MS, track: thread.map(TrackId), kind });
}

/// The first thread runs and is sampled every millisecond, while the second sleeps through it all.
fn running_and_sleeping(length_ms: u64) -> Profile {
    let mut profile = profile_of(&[("py_a", 1), ("py_b;[off cpu];[sleep]", length_ms as u32)]);
    let [running, sleeping] = profile.samples[..] else { unreachable!() };
    let sleeping = Sample { time_ns: length_ms * MS, track: TrackId(1), activity: Activity::OffCpu, ..sleeping };
    profile.samples = (0..length_ms).map(|ms| Sample { time_ns: ms * MS, ..running }).chain([sleeping]).collect();
    profile.runs[RunId(0)].ending.as_mut().unwrap().duration_ns = length_ms * MS;
    profile
}

fn thread_ms(profile: &Profile) -> Vec<u64> {
    profile.track_totals().rows().iter().map(|time| time.weight.value / MS).collect()
}

#[test]
fn a_reset_drops_what_came_before_it_wherever_that_is_in_the_file() {
    let mut profile = running_and_sleeping(200_000);
    let early_mark = {
        let mut marked = profile.clone();
        mark(&mut marked, 150_000, None, MarkKind::Reset);
        recorded(&marked, 1000)
    };
    let mut writer = Writer::new(Vec::new()).unwrap();
    for batch in std::mem::take(&mut profile.samples).chunks(700) {
        if batch.iter().any(|sample| sample.time_ns == 150_000 * MS) {
            mark(&mut profile, 150_000, None, MarkKind::Reset);
        }
        profile.samples.extend(batch);
        writer.append(&mut profile).unwrap();
    }
    for file in [early_mark, writer.into_inner()] {
        for detail in [Detail::Samples, Detail::Stacks] {
            assert_eq!(thread_ms(&read(&file[..], detail).unwrap()), [50_000, 50_000]);
        }
    }
}

#[test]
fn pauses_and_resets_shorten_the_recorded_time() {
    use MarkKind::*;
    let recorded_ms = |marks: &[(u64, MarkKind)]| {
        let mut profile = running_and_sleeping(100);
        marks.iter().for_each(|(time_ms, kind)| mark(&mut profile, *time_ms, None, kind.clone()));
        profile.recorded_ns(RunId(0)).unwrap() / MS
    };
    assert_eq!(recorded_ms(&[]), 100);
    assert_eq!(recorded_ms(&[(0, Stop), (10, Start), (20, Start), (30, Stop), (40, Stop), (95, Start)]), 25);
    assert_eq!(recorded_ms(&[(10, Reset), (60, Reset)]), 40);
    assert_eq!(recorded_ms(&[(10, Stop), (20, Reset), (70, Start)]), 30);
}

#[test]
fn a_region_has_its_own_threads_time_once() {
    let mut profile = running_and_sleeping(100);
    let (begin, end) = (|name: &str| MarkKind::RegionBegin(name.into()), |name: &str| MarkKind::RegionEnd(name.into()));
    for (time_ms, thread, kind) in [
        (5, 0, end("solve")),
        (10, 0, begin("solve")),
        (12, 0, begin("solve")),
        (15, 0, end("solve")),
        (30, 0, end("solve")),
        (20, 1, begin("solve")),
        (23, 1, end("solve")),
        (50, 1, begin("solve")),
        (54, 1, end("solve")),
        (90, 0, begin("save")),
    ] {
        mark(&mut profile, time_ms, Some(thread), kind);
    }
    let within = |name: &str| thread_ms(&filter::regions(profile.clone(), &[name.parse().unwrap()]));
    assert_eq!(within("solve"), [20, 7]);
    assert_eq!(within("save"), [10, 0]);
    assert_eq!(thread_ms(&filter::between(profile.clone(), 40 * MS..60 * MS)), [20, 20]);
}

#[test]
fn a_region_of_a_task_holds_a_thread_only_while_it_is_resumed() {
    let mut profile = running_and_sleeping(100);
    let name = || String::from("request");
    for (time_ms, kind) in [
        (10, MarkKind::RegionBegin("all".into())),
        (20, MarkKind::RegionInTask(name())),
        (20, MarkKind::RegionResume(name())),
        (25, MarkKind::RegionSuspend(name())),
        (60, MarkKind::RegionResume(name())),
        (70, MarkKind::RegionSuspend(name())),
        (90, MarkKind::RegionEnd("all".into())),
    ] {
        mark(&mut profile, time_ms, Some(1), kind);
    }
    let regions = Regions::of(&profile);
    let mut by_names = std::collections::BTreeMap::<_, u64>::new();
    let of_sleeper = profile.samples.iter().filter(|sample| sample.track == TrackId(1));
    for (part, names) in of_sleeper.flat_map(|sample| regions.parts(sample)) {
        *by_names.entry(names.join(";")).or_default() += part.value / MS;
    }
    assert_eq!(Vec::from_iter(by_names), [("".into(), 20), ("all".into(), 65), ("all;request".into(), 15)]);

    // A task of that thread is in the thread's own region, and not in another task's.
    let task = profile.tracks.push(Track { kind: TrackKind::Task, ..profile.tracks[TrackId(1)].clone() });
    profile.samples.retain(|sample| sample.track == TrackId(1));
    profile.samples.iter_mut().for_each(|sample| sample.track = task);
    let total_ms = |name: &str| filter::regions(profile.clone(), &[name.parse().unwrap()]).total() / MS;
    assert_eq!((total_ms("all"), total_ms("request")), (80, 0));

    let late = filter::between(profile, 30 * MS..80 * MS);
    assert_eq!(Vec::from_iter(late.marks.iter().filter_map(|mark| mark.kind.entered_region())), ["all"]);
}
