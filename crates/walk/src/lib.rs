//! What runs both inside and outside the profiled program: interpreter layouts and their walkers, and the formats in
//! which the agent talks to the recorder.
//!
//! Nothing here allocates, locks or panics, and nothing trusts the memory that it reads.

#![no_std]
#![deny(unsafe_code)]

pub mod arch;
pub mod cpython;
pub mod elf;
pub mod hash;
pub mod loadable;
mod memory;
pub mod pypy;
pub mod record;
#[allow(unsafe_code)]
pub mod ring;
pub mod session;

pub use memory::Memory;
