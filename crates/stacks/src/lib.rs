//! From raw samples to named stacks: unwinding, symbols, and the merge with each runtime's frames.
//!
//! The [`Assembler`] is fed what the agents sent, in order, and builds a profile. It needs no running process, so
//! stored samples can be replayed through it.

#![forbid(unsafe_code)]

mod address_space;
mod arch;
mod assembler;
mod binary;
mod catalog;
mod contents;
pub mod cpython;
mod cython;
#[doc(hidden)]
pub mod fuzzed;
mod hot_code;
pub mod jit;
mod memo;
pub mod module_names;
mod native;
mod numba;
mod parallel;
mod process;
mod pypy;
pub mod python;
pub mod source_paths;
mod sources;
mod stack_image;
mod step;
pub mod symbols;
mod unwind;
mod waiting;

pub use assembler::{Assembler, Limits, NewProcess};
pub use catalog::Options;
pub use sources::Root;
