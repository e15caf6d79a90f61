//! What runs both inside and outside the profiled program: interpreter layouts and their walkers.
//!
//! Nothing here allocates, locks or panics, and nothing trusts the memory that it reads.

#![no_std]
#![forbid(unsafe_code)]

pub mod cpython;
pub mod elf;
pub mod hash;
mod interpreter;
pub mod loadable;
mod memory;
pub mod pypy;

pub use interpreter::{Codes, Entries, Interpreter, NameBuffer, ThreadCache};
pub use memory::Memory;
