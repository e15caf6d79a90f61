//! Linux perf's jitdump format: a header, then records that each start with a kind, a size and a time.
//!
//! Three kinds matter to us, and the linux-perf-data crate would bring twenty dependencies for them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::listings::Listed;
use binary::text::text;

const MAGIC: u32 = 0x4a69_5444;
const RECORD_HEADER_BYTES: usize = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
/// In place of a file name: the same as in the previous entry.
const SAME_FILE: &[u8] = b"\xff";

#[derive(Default)]
pub struct Parser {
    past_header: bool,
    /// A function's lines come just before it.
    lines: (u64, Vec<(u64, PathBuf, u32)>),
    /// By the index that a move refers to.
    names: FxHashMap<u64, String>,
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        self.0.split_off(..=memchr::memchr(0, self.0)?)?.strip_suffix(b"\0")
    }
}

impl Parser {
    /// Adds the functions of all whole records, and returns their length. A malformed record is passed over.
    pub fn parse(&mut self, bytes: &[u8], found: &mut Vec<Listed>) -> usize {
        let mut rest = bytes;
        while let Some((kind, record)) = self.next_record(&mut rest) {
            if std::mem::replace(&mut self.past_header, true) {
                found.extend(self.record(kind, Cursor(&record[RECORD_HEADER_BYTES..])));
            }
        }
        bytes.len() - rest.len()
    }

    fn next_record<'a>(&self, rest: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
        let mut start = Cursor(rest);
        let (kind, second, third) = (start.u32()?, start.u32()?, start.u32()?);
        let len = if self.past_header { second } else { (kind == MAGIC).then_some(third)? } as usize;
        (len >= RECORD_HEADER_BYTES).then(|| Some((kind, rest.split_off(..len)?)))?
    }

    fn record(&mut self, kind: u32, mut record: Cursor) -> Option<Listed> {
        match kind {
            CODE_LOAD => {
                let [_pid_and_tid, _address, start, len, index] = [(); 5].map(|()| record.u64());
                let name = text(record.text()?);
                self.names.insert(index?, name.clone());
                let (described, lines) = std::mem::take(&mut self.lines);
                Some(Listed {
                    start: start?,
                    len: len?,
                    name,
                    lines: if described == start? { lines } else { Vec::new() },
                })
            }
            CODE_MOVE => {
                let [_pid_and_tid, _address, _old, start, len, index] = [(); 6].map(|()| record.u64());
                Some(Listed { start: start?, len: len?, name: self.names.get(&index?)?.clone(), lines: Vec::new() })
            }
            DEBUG_INFO => {
                let (start, count) = (record.u64()?, record.u64()?);
                let mut file = PathBuf::new();
                let rows = (0..count).map_while(|_| {
                    let (address, line, _column, name) = (record.u64()?, record.u32()?, record.u32()?, record.text()?);
                    if name != SAME_FILE {
                        file = OsStr::from_bytes(name).into();
                    }
                    Some((address, file.clone(), line))
                });
                self.lines = (start, rows.collect());
                self.lines.1.sort_by_key(|&(address, ..)| address);
                None
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn header() -> Vec<u8> {
        [MAGIC, 1, 40, 62, 0, 7, 0, 0, 0, 0].iter().flat_map(|field| field.to_ne_bytes()).collect()
    }

    fn record(kind: u32, words: &[u64], rest: &[u8]) -> Vec<u8> {
        let len = (RECORD_HEADER_BYTES + 8 * words.len() + rest.len()) as u32;
        let words = [0].iter().chain(words).flat_map(|word| word.to_ne_bytes());
        [kind, len].iter().flat_map(|field| field.to_ne_bytes()).chain(words).chain(rest.iter().copied()).collect()
    }

    #[test]
    fn functions_get_their_lines_and_follow_their_moves() {
        let dump = [
            header(),
            record(DEBUG_INFO, &[0x100, 1, 0x104, 12], b"a.js\0"),
            record(CODE_LOAD, &[0, 0, 0x100, 8, 5], b"f\0code...."),
            record(CODE_LOAD, &[0, 0], b""),
            record(CODE_MOVE, &[0, 0, 0x100, 0x200, 8, 5], b""),
        ];
        let (bytes, mut found) = (dump.concat(), Vec::new());
        assert_eq!(Parser::default().parse(&[&bytes[..], &dump[2][..20]].concat(), &mut found), bytes.len());
        let f = |start, lines| Listed { start, len: 8, name: "f".into(), lines };
        assert_eq!(found, [f(0x100, vec![(0x104, "a.js".into(), 12)]), f(0x200, Vec::new())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn garbage_records_do_not_hide_the_next_one(
            garbage in prop::collection::vec((0..5u32, prop::collection::vec(any::<u8>(), 0..120)), 0..8),
        ) {
            let garbage = garbage.iter().flat_map(|(kind, bytes)| record(*kind, &[], bytes));
            let bytes: Vec<_> = header().into_iter().chain(garbage).chain(record(CODE_LOAD, &[0, 0, 1, 2, 3], b"f\0")).collect();
            let mut found = Vec::new();
            prop_assert_eq!(Parser::default().parse(&bytes, &mut found), bytes.len());
            prop_assert_eq!(found.last().map(|listed| listed.name.as_str()), Some("f"));
        }
    }
}
