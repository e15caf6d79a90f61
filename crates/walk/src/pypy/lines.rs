//! PyPy's own format of line tables, which has an entry for each instruction.

use crate::cpython::lines::LineRange;

const INSTRUCTION_BYTES: u32 = 2;

/// An entry is a varint, which is 0 or one more than the line's distance from the first. Unless it is 0, a zero byte
/// or three bytes about columns follow.
pub fn ranges(mut table: &[u8], first_line: u32) -> impl Iterator<Item = LineRange> {
    let mut end = 0u32;
    core::iter::from_fn(move || {
        let digits = table.split_off(..=table.iter().position(|byte| byte & 0x80 == 0)?)?;
        let number = digits.iter().rev().fold(0u32, |number, byte| number << 7 | u32::from(byte & 0x7f));
        if number != 0 && *table.split_off_first()? != 0 {
            table.split_off(..2)?;
        }
        end = end.saturating_add(INSTRUCTION_BYTES);
        Some(LineRange { end, line: number.checked_sub(1).map(|distance| first_line.saturating_add(distance)) })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn entries_may_lack_a_line_or_columns() {
        let table = [1, 5, 9, 0, 0, 3, 0, 0x81, 0x01, 1, 2, 0, 4];
        let ranges = super::ranges(&table, 10).map(|range| (range.end, range.line));
        assert!(ranges.eq([(2, Some(10)), (4, None), (6, Some(12)), (8, Some(138))]));
    }
}
