//! The outputs that people read in a terminal.

mod annotate;
mod causes;
mod diff;
mod report;
mod safety;
mod sketch;
mod source;
mod summary;
mod trust;
mod waits;
