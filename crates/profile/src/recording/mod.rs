//! The recording file: a header, then checked and compressed chunks of tagged records.
//!
//! `docs/recording-format.md` describes the bytes. Released records never change: a feature that stores something
//! new adds a [record kind](record::Kind), or a variant at the end of an enum together with a new [`VERSION`].

mod chunk;
pub(crate) mod notes;
mod read;
mod record;
mod thinning;
mod write;

pub use read::{Detail, ReadError, first_run, has_more_stacks, last_run, read, replay};
pub use write::Writer;

pub const MAGIC: [u8; 8] = *b"CSPROF\r\n";
pub const VERSION: u32 = 2;
pub const EXTENSION: &str = "csprof";
/// The most that all values may come to: a century in nanoseconds. Being far below `u64::MAX`, it lets every reader add
/// values freely.
pub(crate) const MAX_TOTAL: u64 = 100 * 365 * 86_400 * 1_000_000_000;
