//! Memory: the events that a recording stores, and what a reader makes of them.
//!
//! The recorder only passes on what happened: sampled allocations, their frees, and readings of resident memory. The
//! reader replays those to find the peak and what was live at the end. So any prefix of a recording says who held the
//! memory, also when the program and the recorder were killed together.

mod event;
mod peak;
mod replay;
mod snapshots;
mod tally;
mod usage;

pub use event::{Allocation, MemoryChange, MemoryEvent};
pub(crate) use replay::Replay;
pub use replay::{Everything, Scope};
pub use usage::{HeapPeak, MemoryPoint, MemoryUsage};
