//! One ELF file: its symbols, its source lines, its call frame information, and what its instructions say.
//!
//! Every address here is an SVMA: the address that the file states, before a loader adds its bias. Nothing here knows a
//! process or a profile, so all processes that load a file share what has been read of it.

#![forbid(unsafe_code)]

pub mod arch;
mod binary;
pub mod cfi;
pub mod elf;
mod files;
mod go;
pub mod memo;
pub mod recent;
mod rule;
pub mod symbols;
pub mod text;

pub use binary::{Binary, Callee};
pub use files::{Files, OwnFiles};
