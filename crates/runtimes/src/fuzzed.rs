//! Parsers that are public only for their fuzz targets and tests.
#![doc(hidden)]

pub use crate::cpython::spans::spans;
pub use crate::cython::generated::{GeneratedFile, is_source};
pub use crate::cython::inferred_names;
pub use crate::jit::jitdump::Parser as JitdumpParser;
pub use crate::jit::perf_map::parse as parse_perf_map;
pub use crate::numba::symbol::parse as parse_numba_symbol;
pub use crate::python::{Fit, Shape};
pub use crate::sources::{Outline, QualifiedNames};
