//! What differs between processors in the kernel's interface.

mod x86_64;

pub use x86_64::*;
