//! From registers and a copy of a native stack to the address of each frame.
//!
//! It knows no processor, since registers are numbered by their role and `binary::arch` reads the code, and no runtime.
//! A runtime that has frames without call frame information helps through [`Hooks`].

#![forbid(unsafe_code)]

mod address_space;
mod blocked;
mod cache;
mod frame;
mod stack_image;
mod step;
mod unwinder;

pub use address_space::{AddressSpace, Module, Region};
pub use cache::UnwindCache;
pub use frame::{Address, Gap, NativeFrame};
pub use stack_image::{StackImage, StackUpdate, StackView};
pub use step::{Caller, step};
pub use unwinder::{Hooks, Restart, Walk};
