//! The recording file: a header, then checked and compressed chunks of tagged records.
//!
//! `docs/recording-format.md` describes the bytes. Released records never change: a feature that stores something
//! new adds a [record kind](record::Kind), or a variant at the end of an enum together with a new [`VERSION`].

mod chunk;
mod read;
mod record;
mod write;

pub use read::{Detail, ReadError, first_run, last_run, read};
pub use write::Writer;

pub const MAGIC: [u8; 8] = *b"CSPROF\r\n";
pub const VERSION: u32 = 1;
pub const EXTENSION: &str = "csprof";
/// A century. Keeping the total far below `u64::MAX` lets every reader add weights freely.
pub(crate) const MAX_TOTAL_NS: u64 = 100 * 365 * 86_400 * 1_000_000_000;
