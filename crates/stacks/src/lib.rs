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
pub mod cpython;
pub mod cython;
mod hot_code;
pub mod jit;
pub mod module_names;
mod native;
mod numba;
mod parallel;
mod process;
mod pypy;
pub mod source_paths;
mod sources;
mod stack_image;
pub mod symbols;
mod unwind;
mod waiting;

pub use assembler::{Assembler, NewProcess};
pub use catalog::Options;
pub use sources::Root;
