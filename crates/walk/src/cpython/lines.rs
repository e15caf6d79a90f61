//! The three formats of line tables.

use super::Version;

/// The bytecode up to `end`, from the end of the previous range, belongs to `line`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineRange {
    pub end: u32,
    /// Missing for instructions that the compiler added.
    pub line: Option<u32>,
}

/// Decodes any bytes without failing; a damaged table gives wrong ranges or fewer.
pub fn ranges(version: Version, table: &[u8], first_line: u32) -> impl Iterator<Item = LineRange> {
    let mut decoder = Decoder { table, end: 0, line: first_line as i32, finished: false };
    core::iter::from_fn(move || match version.0 {
        311.. => decoder.location(),
        310 => decoder.length_and_step(),
        _ => decoder.offset_and_step(version.at_least(3, 6)),
    })
}

struct Decoder<'a> {
    table: &'a [u8],
    end: u32,
    line: i32,
    finished: bool,
}

impl Decoder<'_> {
    /// Up to 3.9: the line changes after each step of the offset, and the last line has no end.
    fn offset_and_step(&mut self, signed: bool) -> Option<LineRange> {
        let Some(&[len, step]) = self.table.split_off(..2) else {
            return (!core::mem::replace(&mut self.finished, true)).then(|| self.range(u32::MAX, true));
        };
        let range = self.range(len.into(), true);
        self.advance(if signed { (step as i8).into() } else { step.into() });
        Some(range)
    }

    /// 3.10: the step applies to its own range.
    fn length_and_step(&mut self) -> Option<LineRange> {
        let &[len, step] = self.table.split_off(..2)? else { return None };
        let has_line = step as i8 != i8::MIN;
        if has_line {
            self.advance((step as i8).into());
        }
        Some(self.range(len.into(), has_line))
    }

    /// From 3.11: an entry starts at a byte with its top bit set, and may have columns, which we skip.
    fn location(&mut self) -> Option<LineRange> {
        let first = *self.table.split_off_first()?;
        let rest_len = self.table.iter().take_while(|&&byte| byte & 0x80 == 0).count();
        let rest = self.table.split_off(..rest_len)?;
        let kind = first >> 3 & 15;
        self.advance(match kind {
            10..=12 => i32::from(kind - 10),
            13 | 14 => signed_varint(rest),
            _ => 0,
        });
        Some(self.range((u32::from(first & 7) + 1) * 2, kind != 15))
    }

    fn advance(&mut self, lines: i32) {
        self.line = self.line.wrapping_add(lines);
    }

    fn range(&mut self, len: u32, has_line: bool) -> LineRange {
        self.end = self.end.saturating_add(len);
        LineRange { end: self.end, line: (has_line && self.line > 0).then_some(self.line as u32) }
    }
}

fn signed_varint(bytes: &[u8]) -> i32 {
    let mut value = 0u32;
    for (byte, shift) in bytes.iter().zip((0..32).step_by(6)) {
        value |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    if value & 1 == 1 { -((value >> 1) as i32) } else { (value >> 1) as i32 }
}
