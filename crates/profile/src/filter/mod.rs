//! Filters: each makes a profile of a profile, so that every output can show it.
//!
//! [`focus`], [`ignore`], [`threads`], [`between`], [`regions`] and [`on_cpu`] choose samples, and leave their stacks
//! alone. The others take frames out of stacks, and leave the total alone.

mod pattern;

use rustc_hash::FxHashMap;

pub use pattern::Pattern;

use crate::*;

/// The time whose every frame was hidden.
pub const HIDDEN: &str = "[hidden]";
/// The time of threads that ran no Python.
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

/// Keeps the samples of some threads.
pub fn threads(mut profile: Profile, wanted: impl Fn(&Thread, &Process) -> bool) -> Profile {
    let wanted = profile.threads.map(|thread| wanted(thread, &profile.processes[thread.process]));
    profile.samples.retain(|sample| wanted[sample.thread]);
    profile
}

/// Keeps the samples of a span of time. They must have been read one by one, not as totals.
pub fn between(mut profile: Profile, span_ns: std::ops::Range<u64>) -> Profile {
    profile.samples.retain_mut(|sample| sample.within(&span_ns).map(|part| *sample = part).is_some());
    profile
}

/// Keeps the time that threads spent in regions of their own with a matching name. It needs every sample too.
pub fn regions(mut profile: Profile, patterns: &[Pattern]) -> Profile {
    let spans = profile.region_spans(|name| patterns.iter().any(|pattern| pattern.matches(name)));
    let parts = profile.samples.iter().flat_map(|sample| {
        let spans = &spans[sample.thread];
        let first = spans.partition_point(|span| span.end < sample.time_ns.saturating_sub(sample.weight_ns));
        spans[first..].iter().take_while(|span| span.start <= sample.time_ns).filter_map(|span| sample.within(span))
    });
    profile.samples = parts.collect();
    profile
}

/// Makes a recording of CPU time out of one of wall time.
pub fn on_cpu(mut profile: Profile) -> Profile {
    profile.samples.retain(|sample| sample.activity != Activity::OffCpu);
    profile.runs = profile.runs.map(|run| Run { clock: Clock::Cpu, ..run.clone() });
    profile
}

/// Takes matching frames out. Their callers get their time.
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

/// Keeps the user's own frames, which get the time of the libraries that they call. A stack that has none stays whole.
pub fn fold_libraries(profile: Profile) -> Profile {
    let kept = profile.frames.map(|frame| profile.is_users(frame) || hides_callers(&profile.functions[frame.function]));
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
    let mut marked = FxHashMap::default();
    for sample in &mut profile.samples {
        let (stack, has_kept) = shortened[sample.stack];
        // An address means nothing without the frame that names its module.
        if (has_kept || placeholder.is_some()) && running[sample.stack].is_some_and(|frame| !kept[frame]) {
            sample.address = 0;
        }
        // The call of MPI may be gone, and the figure for waiting must not go with it.
        if waiting[sample.stack] {
            let Stack { parent, frame } = stacks.get(stack);
            let row = Frame { flags: profile.frames[frame].flags | FrameFlags::WAITS_IN_MPI, ..profile.frames[frame] };
            let frame = *marked.entry(frame).or_insert_with(|| find_or_add(&mut profile.frames, row));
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
