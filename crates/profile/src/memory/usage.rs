//! How much memory a run used over time, in a form whose size does not depend on its length.

use crate::RunId;

/// With more points than this, the timeline's step doubles.
const MOST_POINTS: usize = 2048;
const FIRST_STEP_NS: u64 = 1_000_000;

/// Sums are over the processes of one run, at one instant.
#[derive(Clone, Debug, PartialEq)]
pub struct MemoryUsage {
    pub run: RunId,
    /// A page that several processes share counts for each.
    pub peak_resident: u64,
    /// How many processes that is the sum of.
    pub peak_processes: u32,
    /// The greatest peak of any one process.
    pub largest_resident: u64,
    pub heap_peak: Option<HeapPeak>,
    /// Each point has the greatest values from its time until the next point's.
    pub timeline: Vec<MemoryPoint>,
}

/// The instant that [`Metric::Peak`](crate::Metric::Peak) shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeapPeak {
    pub time_ns: u64,
    pub bytes: u64,
    /// The part of `bytes` that never became resident.
    pub untouched: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MemoryPoint {
    pub time_ns: u64,
    pub resident: u64,
    /// The sampled estimate, or 0 without `--memory`.
    pub heap: u64,
}

pub(super) struct Timeline {
    pub points: Vec<MemoryPoint>,
    step_ns: u64,
    latest: MemoryPoint,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { points: Vec::new(), step_ns: FIRST_STEP_NS, latest: MemoryPoint::default() }
    }
}

impl Timeline {
    pub fn add(&mut self, point: MemoryPoint) {
        let point = MemoryPoint { time_ns: point.time_ns.max(self.latest.time_ns), ..point };
        // A fall within one step is hidden by that step's greatest value, and shows from the next step on.
        let next_step_ns = (self.latest.time_ns / self.step_ns + 1).saturating_mul(self.step_ns);
        let is_hidden = |last: &MemoryPoint| (last.resident, last.heap) != (self.latest.resident, self.latest.heap);
        if next_step_ns < point.time_ns && self.points.last().is_some_and(is_hidden) {
            self.points.push(MemoryPoint { time_ns: next_step_ns, ..self.latest });
        }
        self.latest = point;
        if !self.points.last_mut().is_some_and(|last| join(last, &point, self.step_ns)) {
            self.points.push(point);
        }
        while self.points.len() > MOST_POINTS {
            self.step_ns *= 2;
            self.points.dedup_by(|next, kept| join(kept, next, self.step_ns));
        }
    }
}

/// Fails unless both are in one step.
fn join(kept: &mut MemoryPoint, next: &MemoryPoint, step_ns: u64) -> bool {
    let is_same_step = kept.time_ns / step_ns == next.time_ns / step_ns;
    if is_same_step {
        (kept.resident, kept.heap) = (kept.resident.max(next.resident), kept.heap.max(next.heap));
    }
    is_same_step
}
