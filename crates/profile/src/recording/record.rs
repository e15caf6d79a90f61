//! Records: a kind, a length, and a value in postcard's encoding.

use serde::{Deserialize, Serialize};

use crate::memory::{MemoryChange, MemoryEvent};
use crate::{Activity, Estimate, Metric, ProcessId, Sample, StackId, TrackId};

/// Rows of a table get their ids in the order in which they appear.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Kind {
    /// The last one holds.
    Run,
    Process,
    /// A track, as is a task.
    Thread,
    TrackName,
    Module,
    File,
    Function,
    Frame,
    Stacks,
    /// Of time.
    Samples,
    Mark,
    MachineCode,
    /// The values of the notes of the run before it.
    Notes,
    /// Those of the run before it.
    RunOptions,
    Task,
    /// A metric other than time, and its samples.
    MetricSamples,
    MemoryEvents,
    ProcessTitle,
    /// Added by a later release, which kept the file readable without it.
    #[serde(other)]
    Unknown,
}

impl Kind {
    /// One byte of a list can become 24 in memory, so only records that are mostly plain bytes may be larger.
    pub fn max_bytes(self) -> usize {
        if matches!(self, Self::File | Self::Unknown) { usize::MAX } else { 8 << 20 }
    }
}

/// A new stack: how many ids before it its parent is (0 for a root), and its frame.
pub type StackRow = (u32, u32);

/// Samples by column, where like values compress well. Times are in microseconds since the previous sample.
#[derive(Default, Serialize, Deserialize)]
pub struct SampleColumns {
    time_steps_us: Vec<i64>,
    values: Vec<u64>,
    addresses: Vec<u64>,
    tracks: Vec<TrackId>,
    stacks: Vec<StackId>,
    counts: Vec<u32>,
    activities: Vec<Activity>,
}

impl SampleColumns {
    pub fn new(samples: &[Sample]) -> Self {
        let mut columns = Self::default();
        let mut previous_us = 0;
        for sample in samples {
            let time_us = (sample.time_ns / 1000) as i64;
            columns.time_steps_us.push(time_us - previous_us);
            previous_us = time_us;
            columns.values.push(sample.value);
            columns.addresses.push(sample.address);
            columns.tracks.push(sample.track);
            columns.stacks.push(sample.stack);
            columns.counts.push(sample.count);
            columns.activities.push(sample.activity);
        }
        columns
    }

    /// Each sample, or `None` for one that lacks a column.
    pub fn samples(&self, metric: Metric) -> impl Iterator<Item = Option<Sample>> + '_ {
        let mut time_us = 0i64;
        self.time_steps_us.iter().enumerate().map(move |(row, &step)| {
            time_us = time_us.checked_add(step)?;
            Some(Sample {
                time_ns: u64::try_from(time_us.checked_mul(1000)?).ok()?,
                value: *self.values.get(row)?,
                address: *self.addresses.get(row)?,
                track: *self.tracks.get(row)?,
                stack: *self.stacks.get(row)?,
                count: *self.counts.get(row)?,
                activity: *self.activities.get(row)?,
                metric,
                cause: None,
                estimate: Estimate::default(),
            })
        })
    }
}

/// Each event with the microseconds since the previous one, or since the start.
#[derive(Serialize, Deserialize)]
pub struct MemoryRows(Vec<(u64, ProcessId, MemoryChange)>);

impl MemoryRows {
    /// `events` must be in order of time.
    pub fn new(events: &[MemoryEvent]) -> Self {
        let mut previous_us = 0;
        let row = |event: &MemoryEvent| {
            let time_us = event.time_ns / 1000;
            (time_us - std::mem::replace(&mut previous_us, time_us), event.process, event.change)
        };
        Self(events.iter().map(row).collect())
    }

    /// Each event, or `None` for one whose time is out of range.
    pub fn events(self) -> impl Iterator<Item = Option<MemoryEvent>> {
        let mut time_us = 0u64;
        self.0.into_iter().map(move |(step_us, process, change)| {
            time_us = time_us.checked_add(step_us)?;
            let time_ns = time_us.checked_mul(1000).filter(|&time_ns| i64::try_from(time_ns).is_ok())?;
            Some(MemoryEvent { time_ns, process, change })
        })
    }
}

pub fn append(records: &mut Vec<u8>, kind: Kind, value: &impl Serialize) -> postcard::Result<()> {
    let value = postcard::to_stdvec(value)?;
    records.extend(postcard::to_stdvec(&(kind, value.len()))?);
    records.extend(value);
    Ok(())
}

/// The first record's kind and value, and the records after it.
pub fn split(records: &[u8]) -> Option<(Kind, &[u8], &[u8])> {
    let ((kind, value), rest) = postcard::take_from_bytes(records).ok()?;
    Some((kind, value, rest))
}
