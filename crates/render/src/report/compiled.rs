//! How much of each Python line's time ran as machine code, and how much in the interpreter.

use profile::{CallTree, Frame, FrameFlags, Metric};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::labels::Place;

/// Total times. Under recursion, a sample can count for both.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Modes {
    compiled_ns: u64,
    interpreted_ns: u64,
}

impl Modes {
    pub fn compiled_share(&self) -> f64 {
        self.compiled_ns as f64 / (self.compiled_ns + self.interpreted_ns).max(1) as f64
    }
}

/// Empty if no Python code was compiled, or the metric is not time.
pub fn by_line(tree: &CallTree) -> FxHashMap<Place, Modes> {
    let is_compiled = |frame: &Frame| frame.flags.contains(FrameFlags::COMPILED);
    let is_python = |frame: &Frame| tree.profile.functions[frame.function].layer.is_python();
    let mut lines = FxHashMap::<Place, Modes>::default();
    if tree.profile.metric == Metric::Time && tree.profile.frames.rows().iter().any(is_compiled) {
        let costs = tree.by_frame(|frame| is_python(frame).then(|| (Place::of(frame), is_compiled(frame))));
        for ((place, is_compiled), cost) in costs {
            let modes = lines.entry(place).or_default();
            *if is_compiled { &mut modes.compiled_ns } else { &mut modes.interpreted_ns } = cost.total.value;
        }
    }
    lines
}
