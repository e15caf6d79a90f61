//! What must decode instructions.

mod x86_64;

pub use x86_64::*;
