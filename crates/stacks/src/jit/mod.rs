//! Code that a program generates while it runs, as its compiler describes it: by GDB's JIT interface, a perf map or a
//! jitdump file.

mod frame;
pub(crate) mod jitdump;
mod listings;
mod object;
pub(crate) mod perf_map;
mod registered;

pub(crate) use frame::{GeneratedFrame, PYTHON_JIT};
pub(crate) use listings::Listings;
pub use registered::{MapEntry, find_list};
pub(crate) use registered::{Naming, Objects, map_entries};
