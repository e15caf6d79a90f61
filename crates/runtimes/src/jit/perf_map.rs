//! `/tmp/perf-PID.map`: a line for each function, with its start and size in hexadecimal and then its name.

use super::listings::Listed;
use binary::text::text;

/// Adds the functions of all whole lines, and returns their length. A line that is malformed is passed over.
pub fn parse(bytes: &[u8], found: &mut Vec<Listed>) -> usize {
    let whole = memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1);
    found.extend(bytes[..whole].split(|&byte| byte == b'\n').filter_map(|line| function(&text(line))));
    whole
}

fn function(line: &str) -> Option<Listed> {
    let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim_start_matches('\u{feff}').trim().split_once([' ', '\t'])?;
    let (len, name) = rest.trim_start().split_once([' ', '\t'])?;
    Some(Listed { start: number(start)?, len: number(len)?, name: name.trim_start().to_owned(), lines: Vec::new() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn bad_and_unfinished_lines_cost_only_themselves() {
        let (text, mut found) = (b"10 8 first\nnonsense\n0x20  0x4 two words\r\nzz 1 x\n30 4 unfini", Vec::new());
        assert_eq!(parse(text, &mut found), text.len() - b"30 4 unfini".len());
        let found: Vec<_> = found.iter().map(|listed| (listed.start, listed.len, listed.name.as_str())).collect();
        assert_eq!(found, [(0x10, 8, "first"), (0x20, 4, "two words")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn reading_in_pieces_changes_nothing(text in "([0-9a-fx]{0,18}[ \t]{0,2}.{0,3}\n?){0,30}", cut in 0..400usize) {
            let (bytes, mut at_once, mut in_pieces) = (text.as_bytes(), Vec::new(), Vec::new());
            parse(bytes, &mut at_once);
            let read = parse(&bytes[..cut.min(bytes.len())], &mut in_pieces);
            parse(&bytes[read..], &mut in_pieces);
            prop_assert_eq!(at_once, in_pieces);
        }
    }
}
