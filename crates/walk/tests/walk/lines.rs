use coresample_walk::cpython::Version;
use coresample_walk::cpython::lines::ranges;
use proptest::prelude::*;

fn decoded(version: u16, table: &[u8], first_line: u32) -> Vec<(u32, Option<u32>)> {
    ranges(Version(version), table, first_line).map(|range| (range.end, range.line)).collect()
}

#[test]
fn old_tables_change_the_line_after_the_offset_and_are_signed_from_3_6() {
    assert_eq!(decoded(309, &[4, 2, 6, 0xff], 10), [(4, Some(10)), (10, Some(12)), (u32::MAX, Some(11))]);
    assert_eq!(decoded(207, &[4, 0xff], 10), [(4, Some(10)), (u32::MAX, Some(265))]);
}

#[test]
fn tables_of_3_10_change_the_line_first_and_may_have_none() {
    assert_eq!(decoded(310, &[4, 2, 2, 0x80, 6, 0xff], 10), [(4, Some(12)), (6, None), (12, Some(11))]);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn location_tables_round_trip(entries in prop::collection::vec((1..=8u8, prop::option::of(1..100_000u32)), 0..50)) {
        let (mut table, mut expected, mut end, mut previous) = (Vec::new(), Vec::new(), 0, 500);
        for (units, line) in entries {
            table.push(0x80 | if line.is_some() { 13 } else { 15 } << 3 | (units - 1));
            if let Some(line) = line {
                let mut value = line.abs_diff(previous) << 1 | u32::from(line < previous);
                while value >= 64 {
                    table.push(64 | (value & 63) as u8);
                    value >>= 6;
                }
                table.push(value as u8);
                previous = line;
            }
            end += 2 * u32::from(units);
            expected.push((end, line));
        }
        prop_assert_eq!(decoded(312, &table, 500), expected);
    }

    #[test]
    fn garbage_gives_ranges_in_order(
        version in prop::sample::select(&[207u16, 309, 310, 313][..]),
        table in prop::collection::vec(any::<u8>(), 0..200),
        first_line: u32,
    ) {
        let ranges = decoded(version, &table, first_line);
        prop_assert!(ranges.len() <= table.len() + 1 && ranges.is_sorted_by_key(|&(end, _)| end));
    }
}
