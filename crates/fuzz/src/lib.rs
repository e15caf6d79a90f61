//! Fuzz targets for what we parse. No input may make one panic, hang or break what it asserts.
//!
//! `tests/seeded.rs` runs each on seeded mutations of its examples, and `scripts/fuzz` under libFuzzer.

#![deny(unsafe_code)]

mod choices;
mod jit;
mod library;
mod memory;
mod pypy;
mod recording;
mod samples;
mod text;

pub struct Target {
    pub name: &'static str,
    /// Tells whether the input was good enough to give a result. Every example must be.
    pub run: fn(&[u8]) -> bool,
    pub examples: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($module:ident::$name:ident from $examples:path),* $(,)?) => {
        pub const TARGETS: &[Target] = &[$(Target { name: stringify!($name), run: $module::$name, examples: $examples }),*];
    };
}

targets! {
    recording::recording_file from recording::files,
    recording::recording_records from recording::records,
    memory::ring from choices::noise,
    memory::interpreter_frames from choices::noise,
    samples::ring_record from samples::records,
    samples::raw_samples from choices::noise,
    text::line_table from choices::noise,
    text::mangled_name from text::mangled_names,
    text::python_source from text::python_sources,
    text::cython_comments from text::generated_files,
    jit::perf_map from jit::maps,
    jit::jitdump from jit::dumps,
    jit::numba_name from jit::numba_names,
    pypy::pypy_log from pypy::logs,
    pypy::pypy_code_map from pypy::code_maps,
    library::cython_name from library::cython_names,
    library::binary from library::binaries,
}
