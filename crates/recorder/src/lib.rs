//! From the events of an engine to a recording.
//!
//! The [`Assembler`] has each raw stack named, attributes it to the code that asked for the work, and hands it to the
//! interner. It needs no running process, so stored events can be replayed through it. A [`Pipeline`] feeds it from a
//! collector, and writes the file as it grows.

#![forbid(unsafe_code)]

mod assembler;
mod attribution;
mod hot_code;
mod interner;
mod perf_map;
mod pipeline;
mod process;
mod process_table;
mod tasks;
mod thread_name;
mod writing;

pub use assembler::{Assembler, Options};
pub use interner::Limits;
pub use pipeline::{Method, Pipeline, Plan};
