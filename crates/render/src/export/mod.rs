//! Formats that other tools read, one module each.

pub mod callgraph;
pub mod callgrind;
pub mod firefox;
pub mod flamegraph;
pub mod folded;
pub(crate) mod palette;
pub mod pprof;
pub(crate) mod preorder;
pub mod speedscope;
mod strings;
pub(crate) mod timeline;
