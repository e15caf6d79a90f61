//! The places in the source that a line table names.

use walk::cpython::{Version, lines};

use crate::sources::Span;

/// Without those that the compiler has made up, which are empty or have no line.
pub fn spans(version: Version, table: &[u8], first_line: u32) -> Vec<Span> {
    let lines = lines::ranges(version, table, first_line).map(|range| range.line);
    let mut spans: Vec<_> = match version.at_least(3, 11) {
        // Each entry gives one range, and starts at a byte with its top bit set.
        true => {
            table.chunk_by(|_, next| next & 0x80 == 0).zip(lines).filter_map(|(it, line)| span(it, line?)).collect()
        }
        false => lines.flatten().map(Span::of_line).collect(),
    };
    spans.sort_unstable_by_key(|span| (span.line, span.end_line, span.columns));
    spans.dedup();
    // Before 3.11, a module without statements claims line 1.
    spans.pop_if(|last| *last == Span::of_line(1));
    spans
}

fn span(entry: &[u8], line: u32) -> Option<Span> {
    let (first, mut rest) = entry.split_first()?;
    let (more_lines, columns) = match (first >> 3 & 15, rest) {
        (kind @ 0..=9, &[packed, ..]) => {
            let start = u32::from(kind * 8 + (packed >> 4));
            (0, Some((start, start + u32::from(packed & 15))))
        }
        (10..=12, &[start, end, ..]) => (0, Some((start.into(), end.into()))),
        (14, _) => {
            let [_line_step, more_lines, start, end] = [(); 4].map(|()| varint(&mut rest));
            (more_lines, start.checked_sub(1).zip(end.checked_sub(1)))
        }
        _ => (0, None),
    };
    let is_empty = more_lines == 0 && columns.is_some_and(|(start, end)| start >= end);
    (!is_empty).then_some(Span { line, end_line: line.saturating_add(more_lines), columns })
}

fn varint(rest: &mut &[u8]) -> u32 {
    let mut value = 0;
    for shift in (0..32).step_by(6) {
        let byte = rest.split_off_first().map_or(0, |&byte| byte);
        value |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    value
}
