//! One line of painted text. All text passes through here, so none of it can steer the terminal.

use std::io::{self, Write};

use profile::Layer;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Style;
use crate::escape::printable;

/// Longer lines of prose are hard to read, however wide the terminal is.
const PROSE_WIDTH: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paint {
    Plain,
    Strong,
    Faint,
    Warning,
    Worse,
    Better,
    Layer(Layer),
}

impl Paint {
    /// The colours are middle tones of the 256-colour palette, which read on dark and on light.
    fn code(self) -> Option<&'static str> {
        Some(match self {
            Self::Plain => return None,
            Self::Strong => "1",
            Self::Faint => "2",
            Self::Warning => "33",
            Self::Worse => "1;31",
            Self::Better => "1;32",
            Self::Layer(Layer::Python) => "38;5;33",
            Self::Layer(Layer::Cython) => "38;5;37",
            Self::Layer(Layer::Native) => "38;5;172",
            Self::Layer(Layer::Numba) => "38;5;70",
            Self::Layer(Layer::PyPyJit) => "38;5;135",
            Self::Layer(Layer::Jit) => "38;5;169",
            Self::Layer(Layer::Interpreter) => "38;5;103",
            Self::Layer(Layer::Kernel) => "38;5;167",
            Self::Layer(Layer::Other) => "38;5;244",
            Self::Layer(Layer::OffCpu) => "38;5;109",
        })
    }
}

/// Which part of a text gives way when it is too long.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    Start,
    End,
}

#[derive(Clone, Debug, Default)]
pub struct Text {
    spans: Vec<(String, Paint)>,
}

impl Text {
    pub fn new(text: impl AsRef<str>, paint: Paint) -> Self {
        Self::default().and(text, paint)
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(text, Paint::Plain)
    }

    pub fn faint(text: impl AsRef<str>) -> Self {
        Self::new(text, Paint::Faint)
    }

    pub fn strong(text: impl AsRef<str>) -> Self {
        Self::new(text, Paint::Strong)
    }

    pub fn and(mut self, text: impl AsRef<str>, paint: Paint) -> Self {
        if !text.as_ref().is_empty() {
            self.spans.push((printable(text.as_ref()).into_owned(), paint));
        }
        self
    }

    pub fn then(mut self, other: Text) -> Self {
        self.spans.extend(other.spans);
        self
    }

    pub fn spaces(self, count: usize) -> Self {
        self.and(" ".repeat(count), Paint::Plain)
    }

    pub fn join(parts: impl IntoIterator<Item = Text>, separator: &str) -> Self {
        parts.into_iter().reduce(|joined, part| joined.and(separator, Paint::Faint).then(part)).unwrap_or_default()
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(text, _)| text.width()).sum()
    }

    /// At most `width` columns, with an ellipsis where something was cut.
    pub fn fit(mut self, width: usize, cut: Cut) -> Self {
        if self.width() <= width {
            return self;
        }
        let Some(mut room) = width.checked_sub(1) else { return Self::default() };
        if cut == Cut::Start {
            self.reverse();
        }
        let mut kept = Self::default();
        for (text, paint) in self.spans {
            if text.width() > room {
                kept.spans.push((format!("{}…", start_of(&text, room)), paint));
                break;
            }
            room -= text.width();
            kept.spans.push((text, paint));
        }
        if cut == Cut::Start {
            kept.reverse();
        }
        kept
    }

    fn reverse(&mut self) {
        self.spans.reverse();
        self.spans.iter_mut().for_each(|(text, _)| *text = text.chars().rev().collect());
    }

    /// Writes one line, cut to the terminal's width.
    pub fn write(mut self, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        while self.spans.pop_if(|(text, _)| text.trim_end().is_empty()).is_some() {}
        let mut line = String::new();
        for (text, paint) in self.fit(style.width.unwrap_or(usize::MAX), Cut::End).spans {
            match paint.code().filter(|_| style.colour) {
                Some(code) => line.extend(["\x1b[", code, "m", &text, "\x1b[0m"]),
                None => line.push_str(&text),
            }
        }
        writeln!(out, "{}", line.trim_end())
    }
}

fn start_of(text: &str, room: usize) -> &str {
    let mut used = 0;
    let first_beyond = text.char_indices().find(|&(_, character)| {
        used += character.width().unwrap_or(0);
        used > room
    });
    &text[..first_beyond.map_or(text.len(), |(index, _)| index)]
}

/// Writes prose after `lead`, wrapped at spaces and indented under its first word.
pub fn write_paragraph(lead: Text, prose: &str, paint: Paint, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let indent = lead.width();
    let room = style.width.map_or(usize::MAX, |width| width.min(PROSE_WIDTH).saturating_sub(indent));
    let mut lines: Vec<String> = Vec::new();
    for word in printable(prose).split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= room => line.extend([" ", word]),
            _ => lines.push(word.into()),
        }
    }
    // A word that is longer than the line may be a path to copy, so it stays whole.
    let uncut = Style { width: None, ..*style };
    let leads = std::iter::once(lead).chain(std::iter::repeat(Text::default().spaces(indent)));
    leads.zip(lines).try_for_each(|(lead, line)| lead.and(line, paint).write(&uncut, out))
}
