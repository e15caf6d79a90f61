//! Parsers that are public only for their fuzz targets.

pub use crate::cython::generated::{GeneratedFile, is_source};
pub use crate::jit::jitdump::Parser as JitdumpParser;
pub use crate::jit::perf_map::parse as parse_perf_map;
pub use crate::numba::symbol::parse as parse_numba_symbol;
