//! From raw samples to named stacks: unwinding, symbols, and the merge with each runtime's frames.

#![forbid(unsafe_code)]

pub mod cython;
pub mod module_names;
#[path = "cpython/qualified.rs"]
pub mod qualified;
pub mod source_paths;
pub mod symbols;
