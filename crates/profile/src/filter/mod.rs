//! Filters: each makes a profile of a profile, so that every output can show it.
//!
//! [`focus`], [`ignore`], [`tracks`], [`between`], [`regions`] and [`on_clock`] choose samples, and leave their stacks
//! alone. The others take frames out of stacks, and leave the total alone.

mod pattern;

use std::ops::Range;

use rustc_hash::FxHashMap;

pub use pattern::Pattern;

use crate::*;

/// Stands for a stack whose every frame was hidden.
pub const HIDDEN: &str = "[hidden]";
/// Stands for a stack that has no Python.
const NO_PYTHON: &str = "[no Python]";

/// Keeps the samples that have a matching frame.
pub fn focus(profile: Profile, patterns: &[Pattern]) -> Profile {
    choose_by_frame(profile, patterns, true)
}

/// Drops the samples that have a matching frame.
pub fn ignore(profile: Profile, patterns: &[Pattern]) -> Profile {
    choose_by_frame(profile, patterns, false)
}

fn choose_by_frame(mut profile: Profile, patterns: &[Pattern], keep_matches: bool) -> Profile {
    let matches = profile.innermost(|frame| patterns.iter().any(|pattern| pattern.matches_frame(&profile, frame)));
    profile.samples.retain(|sample| matches[sample.stack].is_some() == keep_matches);
    profile
}

/// Keeps the samples of some tracks.
pub fn tracks(mut profile: Profile, wanted: impl Fn(&Track, &Process) -> bool) -> Profile {
    let wanted = profile.tracks.map(|track| wanted(track, &profile.processes[track.process]));
    profile.samples.retain(|sample| wanted[sample.track]);
    profile
}

/// Keeps the samples and the regions of a span of time. They must have been read one by one, not as totals.
pub fn between(mut profile: Profile, span_ns: Range<u64>) -> Profile {
    profile.samples.retain_mut(|sample| sample.within(&span_ns).map(|part| *sample = part).is_some());
    profile.marks = regions::marks_within(&profile.marks, &span_ns);
    profile
}

/// Keeps the samples that tracks took in regions of their own with a matching name. It needs every sample too.
pub fn regions(mut profile: Profile, patterns: &[Pattern]) -> Profile {
    let stays = profile.region_stays(|name| patterns.iter().any(|pattern| pattern.matches(name)));
    let spans = stays.map(|stays| without_overlap(stays.iter().map(|(span, _)| span.clone()).collect()));
    let parts = profile.samples.iter().flat_map(|sample| {
        let spans = &spans[sample.track];
        let first = spans.partition_point(|span| span.end < sample.time_ns.saturating_sub(sample.value));
        spans[first..].iter().take_while(|span| span.start <= sample.time_ns).filter_map(|span| sample.within(span))
    });
    profile.samples = parts.collect();
    profile
}

fn without_overlap(mut spans: Vec<Range<u64>>) -> Vec<Range<u64>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// Keeps the time of one clock, which must be no wider than the recording's. Samples of memory all stay.
///
/// The tracks of tasks and those of threads cover the same time twice, so no view has both.
pub fn on_clock(mut profile: Profile, clock: Clock) -> Profile {
    let kind = if clock == Clock::Async { TrackKind::Task } else { TrackKind::Thread };
    let is_shown = profile.tracks.map(|track| track.kind == kind);
    let counts =
        |sample: &Sample| is_shown[sample.track] && (clock != Clock::Cpu || sample.activity != Activity::OffCpu);
    profile.samples.retain(|sample| !matches!(sample.metric, Metric::Time | Metric::Stall) || counts(sample));
    profile.runs = profile.runs.map(|run| Run { clock, ..run.clone() });
    profile
}

/// Makes the time of threads a metric of its own, so that it outlasts [`on_clock`] for the clock of tasks.
pub fn set_thread_time_apart(profile: &mut Profile) {
    for sample in profile.samples.iter_mut().filter(|sample| sample.metric == Metric::Time) {
        if profile.tracks[sample.track].kind == TrackKind::Thread {
            sample.metric = Metric::ThreadTime;
        }
    }
}

/// Takes matching frames out. Their callers get their weight.
pub fn hide(profile: Profile, patterns: &[Pattern]) -> Profile {
    let kept = profile.frames.map(|frame| !patterns.iter().any(|pattern| pattern.matches_frame(&profile, frame)));
    keep_frames(profile, &kept, Some(HIDDEN))
}

/// Keeps the frames whose source is Python, however they were run.
pub fn python_only(profile: Profile) -> Profile {
    let kept = profile.frames.map(|frame| {
        let function = &profile.functions[frame.function];
        function.layer.is_python() || function.layer == Layer::Numba || hides_callers(function)
    });
    keep_frames(profile, &kept, Some(NO_PYTHON))
}

/// Keeps the user's own frames, which get the weight of the libraries that they call. A stack that has none stays whole.
pub fn fold_libraries(profile: Profile) -> Profile {
    let kept = profile.frames.map(|frame| profile.is_users(frame) || hides_callers(&profile.functions[frame.function]));
    keep_frames(profile, &kept, None)
}

/// Gives the weight of code without lines to the nearest line that called it.
pub fn with_lines(profile: Profile) -> Profile {
    let kept = profile.frames.map(|frame| frame.line > 0 || profile.functions[frame.function].is_state());
    keep_frames(profile, &kept, None)
}

/// Names functions with their parameters and all template arguments.
pub fn full_names(mut profile: Profile) -> Profile {
    profile.functions = profile.functions.map(|function| Function {
        name: function.full_name.clone().unwrap_or_else(|| function.name.clone()),
        ..function.clone()
    });
    profile
}

/// These gaps may have swallowed frames of any kind, so every view shows them.
fn hides_callers(function: &Function) -> bool {
    function.is_state() && [state::TRUNCATED, state::LOST].contains(&function.name.as_str())
}

/// A stack that keeps no frame becomes the state `if_empty`, or else stays as it is.
fn keep_frames(mut profile: Profile, kept: &Table<FrameId, bool>, if_empty: Option<&str>) -> Profile {
    let (running, waiting) = (profile.running_frames(), mpi::waiting(&profile));
    let placeholder = if_empty.map(|name| state_frame(&mut profile, name));
    let mut stacks = NewStacks::default();
    // Each stack's new id, and whether it has a kept frame.
    let mut shortened: Table<StackId, (StackId, bool)> = Table::default();
    for &Stack { parent, frame } in profile.stacks.rows() {
        let above = parent.map(|parent| shortened[parent]);
        let kept_above = above.and_then(|(stack, has_kept)| has_kept.then_some(stack));
        shortened.push(match (kept_above, placeholder) {
            _ if kept[frame] => (stacks.child(kept_above, frame), true),
            (Some(stack), _) => (stack, true),
            (None, Some(placeholder)) => (stacks.child(None, placeholder), false),
            (None, None) => (stacks.child(above.map(|(stack, _)| stack), frame), false),
        });
    }
    let waits = profile.frames.map(|frame| state::Wait::of_leaf(&profile.functions[frame.function], frame.flags));
    let is_marked = |frame: &Frame| frame.flags.intersects(FrameFlags::WAITS_IN_MPI | FrameFlags::WAIT);
    let mut marked: FxHashMap<_, _> =
        profile.frames.iter().filter(|(_, it)| is_marked(it)).map(|(id, it)| (*it, id)).collect();
    for sample in &mut profile.samples {
        let (stack, has_kept) = shortened[sample.stack];
        // An address means nothing without the frame that names its module.
        if (has_kept || placeholder.is_some()) && running[sample.stack].is_some_and(|frame| !kept[frame]) {
            sample.address = 0;
        }
        // The call of MPI and the reason for a wait may be gone, and their figures must not go with them.
        let mut flags = if waiting[sample.stack] { FrameFlags::WAITS_IN_MPI } else { FrameFlags::empty() };
        let leaf = profile.stacks[sample.stack].frame;
        if let Some(wait) = waits[leaf].filter(|_| stacks.get(stack).frame != leaf) {
            flags |= wait.flags();
        }
        if !flags.is_empty() {
            let Stack { parent, frame } = stacks.get(stack);
            let row = Frame { flags: profile.frames[frame].flags | flags, ..profile.frames[frame] };
            let frame = *marked.entry(row).or_insert_with(|| profile.frames.push(row));
            sample.stack = stacks.child(parent, frame);
        } else {
            sample.stack = stack;
        }
    }
    profile.stacks = stacks.finish();
    profile
}

fn state_frame(profile: &mut Profile, name: &str) -> FrameId {
    let function = find_or_add(&mut profile.functions, state::function(name));
    find_or_add(&mut profile.frames, Frame::of(function))
}

fn find_or_add<I: Id, T: PartialEq>(table: &mut Table<I, T>, row: T) -> I {
    table.rows().iter().position(|known| *known == row).map_or_else(|| table.push(row), I::from_index)
}
