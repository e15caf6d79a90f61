//! What needs assembly language, or knowledge of the signal context.

mod x86_64;

pub use x86_64::*;
