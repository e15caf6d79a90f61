//! From a raw stack to one merged stack of named frames, through every runtime that a process has loaded.
//!
//! Each runtime is one module behind the traits of [`runtime`] and [`locate`], and one line in [`list`]. Frames are plain
//! values that know no profile, and no process need be running, so stored samples can be replayed.

#![forbid(unsafe_code)]

mod context;
pub mod executors;
mod frame;
pub mod fuzzed;
pub mod jit;
mod list;
pub mod locate;
mod locators;
mod merge;
mod module;
pub mod pools;
mod process;
mod python;
pub mod raw;
mod rc_map;
mod runtime;
mod session;
pub mod source_paths;
mod sources;

mod bindings;
mod cpython;
mod cython;
mod extension;
mod indirect;
mod mypyc;
mod nuitka;
mod numba;
mod pyo3;
mod pypy;

pub use cpython::asyncio;
pub use frame::{Frame, Function};
pub use list::pool_of;
pub use locators::Locators;
pub use module::{Module, Region};
pub use process::{NamedStack, Process, Target};
pub use rc_map::RcMap;
pub use session::{Options, Session};
pub use sources::SourceFile;
