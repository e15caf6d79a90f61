//! A sample: an amount of one metric, with the stack and the track that it is charged to.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Cause, Metric, StackId, TrackId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// When it was taken. For the heap's metrics, that is when the block was allocated.
    pub time_ns: u64,
    /// In the metric's unit.
    pub value: u64,
    /// A byte of the instruction that was running, as an SVMA of the innermost native frame's module; or 0.
    pub address: u64,
    pub track: TrackId,
    pub stack: StackId,
    /// How many samples this stands for: 1, unless they were read as totals. Lost time has 0.
    pub count: u32,
    pub activity: Activity,
    pub metric: Metric,
    /// Not stored: readers find it from the stack and the address, before a view changes those.
    pub cause: Option<Cause>,
    /// Zero for a single sample of time, whose value says it all.
    pub estimate: Estimate,
}

/// What else sampling tells about a value. Both fields add up as the value does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    /// In the metric's unit squared. It is 0 for blocks so large that each one is sampled.
    pub variance: f32,
    /// How many of the program's blocks the value stands for.
    pub blocks: f32,
}

/// What the track was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Activity {
    User,
    Kernel,
    /// On the CPU, but not sampled.
    Lost,
    OffCpu,
    /// Allocating pages that it never used, and that so take no physical memory.
    Untouched,
}

impl Sample {
    /// One sample in user code, with no address.
    pub fn new(metric: Metric, value: u64, time_ns: u64, track: TrackId, stack: StackId) -> Self {
        let (activity, estimate) = (Activity::User, Estimate::default());
        Self { time_ns, value, address: 0, track, stack, count: 1, activity, metric, cause: None, estimate }
    }

    /// The part that lies in a span of time. A wait can be long, and is cut to fit; all else counts as an instant.
    pub fn within(self, span_ns: &Range<u64>) -> Option<Self> {
        if self.activity != Activity::OffCpu {
            return span_ns.contains(&self.time_ns).then_some(self);
        }
        let time_ns = self.time_ns.min(span_ns.end);
        let start_ns = self.time_ns.saturating_sub(self.value).max(span_ns.start);
        let value = time_ns.checked_sub(start_ns).filter(|&ns| ns > 0)?;
        let count = (f64::from(self.count) * value as f64 / self.value as f64).ceil() as u32;
        Some(Self { time_ns, value, count, ..self })
    }

    /// Of the value, were the samples independent. A sum keeps its own, since the rate may have changed within it.
    pub fn variance(&self) -> f64 {
        match self.count {
            _ if self.metric.is_heap() || self.estimate.variance > 0.0 => self.estimate.variance.into(),
            // Lost time has no samples. It was measured, so it adds no noise.
            0 => 0.0,
            count => (self.value as f64).powi(2) / f64::from(count),
        }
    }

    /// Adds the amounts of another sample to this one's.
    pub fn absorb(&mut self, other: &Self) {
        self.estimate.variance = (self.variance() + other.variance()) as f32;
        self.value += other.value;
        self.count = self.count.saturating_add(other.count);
        self.estimate.blocks += other.estimate.blocks;
    }
}
