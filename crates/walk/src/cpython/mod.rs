//! CPython's data structures: one table of offsets for each version, and one walker for all of them.

mod code;
mod entries;
mod frames;
mod gil;
mod layout;
pub mod lines;
mod objects;
mod tables;
mod thread_name;
mod threads;

pub use code::{CodeObject, Text};
pub(crate) use entries::entries;
pub use frames::{Step, suspended_frame, walk};
pub use gil::gil_holder;
pub use layout::{Layout, Runtime, Version};
pub use objects::ObjectLayout;
pub use tables::{Build, DebugOffsets};
pub(crate) use thread_name::thread_name;
pub use threads::{ThreadStates, thread_states, threads};

use crate::Memory;

/// The fields of a structure in the target.
#[derive(Clone, Copy)]
struct Fields<'a, M>(&'a M, u64);

impl<M: Memory> Fields<'_, M> {
    fn address(&self, offset: u16) -> u64 {
        self.1.wrapping_add(offset.into())
    }

    #[inline(always)]
    fn word(&self, offset: u16) -> Option<u64> {
        self.0.word(self.address(offset))
    }

    /// The word around a narrower field, shifted so that the field comes first. A word is the cheapest read.
    #[inline(always)]
    fn narrow(&self, offset: u16) -> Option<u64> {
        Some(self.word(offset & !7)? >> (offset % 8 * 8))
    }

    fn int(&self, offset: u16) -> Option<i32> {
        self.narrow(offset).map(|word| word as i32)
    }

    fn byte(&self, offset: u16) -> Option<u8> {
        self.narrow(offset).map(|word| word as u8)
    }
}
