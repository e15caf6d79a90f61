//! The outputs that people read in a terminal.

mod sketch;
mod summary;
