//! What happened to the memory of a process.
//!
//! These types are stored as they are declared. See [`crate::recording`] before changing one.

use serde::{Deserialize, Serialize};

use crate::remap::Translation;
use crate::{ProcessId, StackId, TrackId};

/// The events of one process must be given in the order in which they happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryEvent {
    pub time_ns: u64,
    pub process: ProcessId,
    pub change: MemoryChange,
}

/// The recorder has other forms of an allocation, before its stack and its track have ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryChange<A = Allocation> {
    /// A reading of the resident set, with the kernel's high-water mark if that is from this run, or else 0.
    Resident {
        bytes: u64,
        peak_bytes: u64,
    },
    Allocate(A),
    /// Ignored if the block is not live, as when a child frees what its parent allocated.
    Free {
        block: u64,
        /// As in [`Self::Untouched`].
        untouched: u64,
    },
    /// So much of a live block's size is not resident. The last word before the block's end holds.
    Untouched {
        block: u64,
        bytes: u64,
    },
    /// The live blocks count as freed, because frees were lost or `exec` replaced the heap.
    Discard,
    /// The program is at its end, and its live blocks are retained. What the interpreter frees later changes nothing.
    Finalize,
    /// The process is gone. Blocks that were still live are retained.
    Exit,
}

/// One sampled block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// Any number that no other live block of the process has, such as its address. A block that has it is freed.
    pub block: u64,
    pub track: TrackId,
    pub stack: StackId,
    /// The bytes that were asked for.
    pub size: u64,
    /// The bytes that it stands for: its size, divided by its chance of being sampled.
    pub weight: u64,
    /// The part of the size that `realloc` took over from an earlier block, and that so is not newly allocated.
    pub reused: u64,
    /// For how many such samples it counts in what was allocated. The others were temporaries, and were left out.
    pub repeats: u32,
}

impl<A> MemoryChange<A> {
    pub fn map<B>(self, convert: impl FnOnce(A) -> B) -> MemoryChange<B> {
        match self {
            Self::Allocate(new) => MemoryChange::Allocate(convert(new)),
            Self::Resident { bytes, peak_bytes } => MemoryChange::Resident { bytes, peak_bytes },
            Self::Free { block, untouched } => MemoryChange::Free { block, untouched },
            Self::Untouched { block, bytes } => MemoryChange::Untouched { block, bytes },
            Self::Discard => MemoryChange::Discard,
            Self::Finalize => MemoryChange::Finalize,
            Self::Exit => MemoryChange::Exit,
        }
    }
}

impl MemoryEvent {
    /// The same event under other ids; nothing if one of them is unknown.
    pub(crate) fn translate(mut self, ids: &Translation) -> Option<Self> {
        self.process = *ids.processes.get(self.process)?;
        if let MemoryChange::Allocate(new) = &mut self.change {
            (new.track, new.stack) = (*ids.tracks.get(new.track)?, *ids.stacks.get(new.stack)?);
        }
        Some(self)
    }
}

impl Allocation {
    /// The weight of a block, where bytes are sampled at random with a mean distance of `interval`.
    pub fn weight_of(size: u64, interval: u64) -> u64 {
        (size as f64 / -(-(size as f64) / interval as f64).exp_m1()) as u64
    }

    /// The same sample, with the weight that it has in what was allocated.
    pub fn repeated(self) -> Self {
        Self { weight: self.weight.saturating_mul(self.repeats.max(1).into()), repeats: 1, ..self }
    }

    /// The variance that this sample adds to a sum of weights (the Horvitz-Thompson estimate).
    pub(super) fn variance(&self) -> f64 {
        self.weight as f64 * self.weight.saturating_sub(self.size) as f64
    }

    /// Whether blocks of this size are sampled nine times in ten or more, so that chance hardly changes their sum.
    pub(super) fn is_near_certain(&self) -> bool {
        self.size >= self.weight - self.weight / 10
    }
}
