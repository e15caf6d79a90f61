//! From raw samples to named stacks: unwinding, symbols, and the merge with each runtime's frames.

#![forbid(unsafe_code)]

#[path = "cpython/qualified.rs"]
pub mod qualified;
pub mod symbols;
