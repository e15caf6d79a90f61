//! Notes on lines that a compiler kept from us, or made less exact.

use profile::{CallTree, Engine, Frame, FrameFlags, Layer};

use crate::figures::percent;

const MISSING_SHARE: f64 = 0.01;
const BLURRED_SHARE: f64 = 0.05;

/// Compilers give lines only to an agent that was there before they compiled.
pub fn missing_without_agent(tree: &CallTree) -> Vec<String> {
    let profile = tree.profile;
    if profile.runs.rows().iter().all(|run| run.engine != Engine::Ptrace) {
        return Vec::new();
    }
    let notes = [(Layer::Numba, "Numba functions"), (Layer::PyPyJit, "code that PyPy compiled")].map(|(layer, code)| {
        let innermost = profile.innermost(|frame| profile.functions[frame.function].layer == layer);
        let share = tree.share_ending_in(|stack| innermost[stack].is_some_and(|id| profile.frames[id].line == 0));
        (share >= MISSING_SHARE).then(|| {
            format!(
                "{} of the time is in {code}, whose lines only `coresample run` can give, with the perf or timer engine.",
                percent(share)
            )
        })
    });
    notes.into_iter().flatten().collect()
}

/// Only an optimiser inlines, so inlined frames show which modules it has rearranged.
pub fn blurred(tree: &CallTree) -> Vec<String> {
    let profile = tree.profile;
    let mut optimised = profile.modules.map(|_| false);
    for frame in profile.frames.rows().iter().filter(|frame| frame.flags.contains(FrameFlags::INLINED)) {
        profile.functions[frame.function].module.into_iter().for_each(|module| optimised[module] = true);
    }
    let share_where = |holds: &dyn Fn(&Frame) -> bool| {
        let share = tree.share_ending_in(|stack| holds(&profile.frames[profile.stacks[stack].frame]));
        (share >= BLURRED_SHARE).then(|| percent(share))
    };
    let rearranged = share_where(&|frame| {
        let function = &profile.functions[frame.function];
        frame.line > 0 && profile.is_users(frame) && function.module.is_some_and(|id| optimised[id])
    });
    let approximate = share_where(&|frame| frame.flags.contains(FrameFlags::APPROXIMATE_LINE));
    let notes = [
        rearranged.map(|share| {
            format!(
                "{share} of the time is in optimised code, where the compiler mixes the work of nearby lines. \
                 Trust a loop's total more than its single lines."
            )
        }),
        approximate.map(|share| {
            format!("{share} of the time has approximate lines: the runtime does not keep its position current there.")
        }),
    ];
    notes.into_iter().flatten().collect()
}
