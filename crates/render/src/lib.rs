//! Reports and export formats. Each is a pure function of a [`profile::Profile`].

#![forbid(unsafe_code)]

pub mod annotate;
mod captions;
pub mod diff;
pub mod escape;
pub mod export;
mod headline;
mod json;
pub mod labels;
mod memory;
mod reasons;
pub mod report;
pub mod snapshot;
pub mod source;
pub mod summary;
pub mod terminal;
pub mod trust;
pub mod viewer;

pub use profile::figures;
