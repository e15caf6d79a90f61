//! The notes and the line on quality, as they stand below every report.

use std::io::{self, Write};

use profile::CallTree;

use super::Quality;
use crate::terminal::{Paint, Style, Text, write_paragraph};

pub fn write_note(note: &str, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    write_paragraph(Text::new("Note: ", Paint::Warning), note, Paint::Plain, style, out)
}

pub fn write_notes(tree: &CallTree, notes: &[String], style: &Style, out: &mut dyn Write) -> io::Result<()> {
    notes.iter().try_for_each(|note| write_note(note, style, out))?;
    write_paragraph(Text::default(), &Quality::of(tree).line(), Paint::Faint, style, out)
}
