//! `stacks`: where each thread and each task of one process was last seen.

use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::{Activity, FrameId, Metric, ProcessId, Profile, Sample, StackId, TrackKind, state};
use rustc_hash::FxHashMap;

use crate::figures::counted;
use crate::labels::{self, Labels, Place};
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};
use crate::trust::write_note;

const NO_STACK: &str = "running in the kernel or with every signal blocked, where its stack cannot be read";

/// The latest sample with a stack of its own, by the id of its thread.
pub fn latest(profile: &Profile) -> FxHashMap<u32, &Sample> {
    let is_read = |sample: &&Sample| {
        let frames = || profile.frames_up(sample.stack).map(|frame| profile.function_of(frame));
        frames().all(|function| function.name != state::PREEMPTED) && frames().any(|function| !function.is_state())
    };
    let of_threads = profile.samples.iter().filter(|sample| profile.tracks[sample.track].kind == TrackKind::Thread);
    of_threads.filter(is_read).map(|sample| (profile.tracks[sample.track].tid, sample)).collect()
}

/// The innermost frame comes first. Threads with the same stack stand together.
pub fn write(profile: &Profile, tids: &[u32], style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let (labels, sources, latest) = (Labels::new(profile), Sources::new(profile), latest(profile));
    if let Some(process) = profile.processes.get(ProcessId(0)) {
        Text::strong(format!("Process {}: {}", process.pid, labels.process(ProcessId(0)))).write(style, out)?;
    }
    for (index, tid) in tids.iter().enumerate() {
        let stack_of = |tid| latest.get(tid).map(|sample| sample.stack);
        if tids[..index].iter().any(|earlier| stack_of(earlier) == stack_of(tid)) {
            continue;
        }
        writeln!(out)?;
        for tid in tids[index..].iter().filter(|other| stack_of(other) == stack_of(tid)) {
            let title = match latest.get(tid) {
                Some(sample) => format!("Thread {tid} ({}): {}", labels.track(sample.track), doing(profile, sample)),
                None => format!("Thread {tid}: {NO_STACK}"),
            };
            Text::strong(title).write(&Style { width: None, ..*style }, out)?;
        }
        latest.get(tid).map_or(Ok(()), |sample| write_stack(profile, sample, &labels, &sources, style, out))?;
    }
    for tasks in waiting_tasks(profile) {
        let (sample, count) = (tasks[0], tasks.len() as u64);
        let (name, tid) = (labels.track(sample.track), profile.tracks[sample.track].tid);
        let who = if count == 1 { "Task".into() } else { counted(count, "task") };
        writeln!(out)?;
        let title = format!("{who} in thread {tid} ({name}): {}", doing(profile, sample));
        Text::strong(title).write(&Style { width: None, ..*style }, out)?;
        write_stack(profile, sample, &labels, &sources, style, out)?;
    }
    let notes = profile.runs.rows().iter().flat_map(|run| &run.notes);
    notes.into_iter().try_for_each(|note| writeln!(out).and_then(|()| write_note(&note.to_string(), style, out)))
}

fn write_stack(
    profile: &Profile,
    sample: &Sample,
    labels: &Labels,
    sources: &Sources,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let columns = [Column::text(""), Column::text(""), Column::path(""), Column::code("").optional()];
    let mut grid = Grid::new(columns);
    for id in profile.frames_up(sample.stack).skip(waiting_states(profile, sample).len()) {
        let (frame, function) = (&profile.frames[id], profile.function_of(id));
        let text = frame.file.and_then(|file| sources.line(file, frame.line)).unwrap_or_default();
        let place = Text::faint(labels.place(Place::of(frame)));
        let layer = Text::default().spaces(2).then(cells::layer(function.layer));
        grid.row([layer, Text::plain(labels::function(function)), place, Text::new(text.trim(), Paint::Plain)]);
    }
    grid.write(style, out)
}

/// The samples of the tasks that were suspended at the last look. Like ones stand together, and the most numerous first.
fn waiting_tasks(profile: &Profile) -> Vec<Vec<&Sample>> {
    let is_suspended = |sample: &&Sample| {
        let leaf = profile.function_of(profile.stacks[sample.stack].frame);
        profile.tracks[sample.track].kind == TrackKind::Task
            && [state::AWAIT, state::READY].contains(&leaf.name.as_str())
    };
    let suspended = || profile.samples_of(Metric::Time).filter(is_suspended);
    let last_ns = suspended().map(|sample| sample.time_ns).max();
    let mut alike = BTreeMap::<(u32, &str, StackId), Vec<_>>::new();
    for sample in suspended().filter(|sample| Some(sample.time_ns) == last_ns) {
        let track = &profile.tracks[sample.track];
        alike.entry((track.tid, &track.name, sample.stack)).or_default().push(sample);
    }
    let mut groups: Vec<_> = alike.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}

/// From the leaf up to `[off cpu]`.
fn waiting_states(profile: &Profile, sample: &Sample) -> Vec<FrameId> {
    let depth = profile.frames_up(sample.stack).position(|frame| profile.function_of(frame).name == state::OFF_CPU);
    profile.frames_up(sample.stack).take(depth.map_or(0, |depth| depth + 1)).collect()
}

fn doing(profile: &Profile, sample: &Sample) -> String {
    if sample.activity != Activity::OffCpu {
        return "running".into();
    }
    let states = waiting_states(profile, sample);
    let reasons: Vec<_> = states.iter().rev().skip(1).map(|&frame| profile.function_of(frame).name.as_str()).collect();
    if reasons.is_empty() { "waiting".into() } else { reasons.join(" ") }
}
