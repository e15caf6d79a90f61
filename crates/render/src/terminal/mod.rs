//! Text for a terminal: colour by layer, and tables that fit its width.

pub(crate) mod cells;
mod grid;
mod text;

pub(crate) use grid::{Column, Grid};
pub(crate) use text::{Cut, Paint, Text, write_paragraph};

/// What the reader's terminal can show. The default suits a pipe or a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// In columns. Without one, nothing is cut or wrapped.
    pub width: Option<usize>,
    pub colour: bool,
}
