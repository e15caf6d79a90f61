//! Stalls: the turns of an event loop that keep all its other tasks waiting for long.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use profile::{Activity, Layer, Metric, state};
use rustc_hash::FxHashMap;

use super::Output;
use crate::interner::Sample;

/// CPython takes the GIL from a thread after half of this.
const SHORTEST_NS: u64 = 10_000_000;

/// The samples of one callback, or of one step of a task.
pub struct Stall {
    /// The loop's count of turns, and the first frame of what it runs.
    pub turn: (u64, u64),
    /// By the hash of their Python frames, and whether they waited.
    parts: RefCell<FxHashMap<(u64, bool), Sample>>,
    /// Its time, but for that without a free CPU, which is only booked to the nearest sample.
    seen_ns: Cell<u64>,
    /// The most that a single sample or look stands for. It may have hit a step of any length, so it proves nothing.
    chance_ns: Cell<u64>,
}

impl Stall {
    pub fn new(turn: (u64, u64)) -> Rc<Self> {
        Rc::new(Self { turn, parts: RefCell::default(), seen_ns: Cell::new(0), chance_ns: Cell::new(0) })
    }

    pub fn add(&self, sample: &Sample) {
        let line = sample.stack.ancestors().find(|stack| stack.frame().function.layer == Layer::Python);
        let stack = line.unwrap_or(&sample.stack).clone();
        let hash = stack.frames_up().fold(0, |hash, frame| walk::hash::mix(hash, Rc::as_ptr(frame) as u64));
        let is_preempted = sample.stack.frame().function.name == state::PREEMPTED;
        let waits = sample.activity == Activity::OffCpu && !is_preempted;
        let activity = if waits { Activity::OffCpu } else { Activity::User };
        let new = || Sample { activity, ..Sample::new(Metric::Stall, 0, 0, sample.track.clone(), stack) };
        if !is_preempted {
            self.seen_ns.set(self.seen_ns.get().saturating_add(sample.value));
            self.chance_ns.set(self.chance_ns.get().max(sample.value / u64::from(sample.count.max(1))));
        }
        let mut parts = self.parts.borrow_mut();
        let part = parts.entry((hash, waits)).or_insert_with(new);
        (part.value, part.time_ns) = (part.value.saturating_add(sample.value), part.time_ns.max(sample.time_ns));
    }

    /// Its parts all get the time of its end, by which readers know that they belong together.
    pub fn flush(&self, output: &mut Output) {
        let mut parts = self.parts.borrow_mut();
        if self.seen_ns.get().saturating_sub(self.chance_ns.get()) >= SHORTEST_NS {
            let time_ns = parts.values().map(|part| part.time_ns).max().unwrap_or(0);
            output.samples.extend(parts.drain().map(|(_, part)| Sample { time_ns, ..part }));
        }
    }
}
