//! Where tokens may start and end in a Python text. That is enough to hold a line table against it, in less than half of
//! the text's memory.

use std::ops::RangeInclusive;

/// The part of a text that an instruction was compiled from. Lines count from 1, and columns in bytes from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub line: u32,
    pub end_line: u32,
    /// Where it starts on its first line and where it ends on its last. Python has them from 3.11 on.
    pub columns: Option<(u32, u32)>,
}

impl Span {
    pub fn of_line(line: u32) -> Self {
        Self { line, end_line: line, columns: None }
    }
}

#[derive(Default)]
pub struct Outline {
    lines: Vec<Line>,
    /// For each byte of the text, whether a token may start with it, and whether one may end before it.
    starts: Bits,
    ends: Bits,
    /// Columns count bytes of UTF-8, whatever the file's encoding is.
    is_utf8: bool,
}

struct Line {
    start: u32,
    len: u32,
    hash: u32,
}

#[derive(Default)]
struct Bits(Vec<u64>);

impl Bits {
    fn set(&mut self, index: usize, value: bool) {
        self.0[index / 64] |= u64::from(value) << (index % 64);
    }

    fn get(&self, index: u32) -> bool {
        self.0[index as usize / 64] >> (index % 64) & 1 == 1
    }
}

impl Outline {
    pub fn of(text: &[u8]) -> Self {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let [starts, ends] = [(); 2].map(|()| Bits(vec![0; text.len() / 64 + 1]));
        let mut outline = Self { lines: Vec::new(), starts, ends, is_utf8: str::from_utf8(text).is_ok() };
        let mut start = 0;
        while start < text.len() {
            let rest = &text[start..];
            let len = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            outline.add_line(start, &rest[..len]);
            start += len + 1 + usize::from(rest[len..].starts_with(b"\r\n"));
        }
        outline
    }

    fn add_line(&mut self, start: usize, line: &[u8]) {
        self.lines.push(Line { start: start as u32, len: line.len() as u32, hash: walk::hash::bytes(0, line) as u32 });
        // A line of a string may look like a comment, and the string may end there.
        let is_comment = line.trim_ascii_start().starts_with(b"#");
        let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
        let mut before = b' ';
        for (at, &byte) in (start..).zip(line.iter().chain(b" ")) {
            if !is_word(before) || !is_word(byte) {
                // The literal pieces of an f-string have spans too, with spaces at either end.
                let starts_piece = matches!(before, b'"' | b'\'' | b'}');
                let ends_piece = matches!(byte, b'"' | b'\'' | b'{');
                self.starts.set(at, starts_piece || (!is_comment && !byte.is_ascii_whitespace()));
                self.ends.set(at, ends_piece || !before.is_ascii_whitespace());
            }
            before = byte;
        }
    }

    fn line(&self, number: u32) -> Option<&Line> {
        self.lines.get(number.checked_sub(1)? as usize)
    }

    /// The column of a line's first token, if it has one.
    pub fn indentation(&self, number: u32) -> Option<u32> {
        let line = self.line(number)?;
        (0..line.len).find(|column| self.starts.get(line.start + column))
    }

    /// Whether the span, moved right by `shift` columns, starts and ends with a token.
    pub fn has(&self, span: &Span, shift: u32) -> bool {
        let is_at = |bits: &Bits, number, column: u32| {
            let column = column.saturating_add(shift);
            self.line(number).is_some_and(|line| column <= line.len && bits.get(line.start + column))
        };
        match span.columns.filter(|_| self.is_utf8) {
            Some((start, end)) => is_at(&self.starts, span.line, start) && is_at(&self.ends, span.end_line, end),
            None => self.indentation(span.line).is_some(),
        }
    }

    /// Whether both texts have the same on these lines.
    pub fn agrees_with(&self, other: &Self, mut lines: RangeInclusive<u32>) -> bool {
        lines.all(|number| self.line(number).zip(other.line(number)).is_some_and(|(one, two)| one.hash == two.hash))
    }
}
