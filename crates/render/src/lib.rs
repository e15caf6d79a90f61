//! Reports and export formats. Each is a pure function of a [`profile::Profile`].

#![forbid(unsafe_code)]

pub mod export;
