//! What just-in-time compilers say about their code.

use runtimes::fuzzed::{JitdumpParser, parse_numba_symbol, parse_perf_map};

pub fn maps() -> Vec<Vec<u8>> {
    vec!["7f00 10 py::f:/a b.py\n0x20\t0x4 g\r\n".into()]
}

pub fn perf_map(bytes: &[u8]) -> bool {
    let mut found = Vec::new();
    assert!(parse_perf_map(bytes, &mut found) <= bytes.len());
    !found.is_empty()
}

pub fn dumps() -> Vec<Vec<u8>> {
    let record = |kind: u32, words: &[u64], text: &[u8]| {
        let words: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        [&kind.to_ne_bytes()[..], &(8 + words.len() as u32 + text.len() as u32).to_ne_bytes(), &words, text].concat()
    };
    let header = [0x4a69_5444, 1, 40, 62, 0, 7, 0, 0, 0, 0].map(u32::to_ne_bytes).concat();
    let lines = record(2, &[0, 0x100, 1, 0x104, 12], b"a.js\0");
    let load = record(0, &[0, 0, 0, 0x100, 8, 5], b"f\0code....");
    vec![[header, lines, load, record(1, &[0, 0, 0, 0x100, 0x200, 8, 5], b"")].concat()]
}

pub fn jitdump(bytes: &[u8]) -> bool {
    let mut found = Vec::new();
    assert!(JitdumpParser::default().parse(bytes, &mut found) <= bytes.len());
    !found.is_empty()
}

pub fn numba_names() -> Vec<Vec<u8>> {
    vec!["_ZN3geo7conv_2dB2v1B6c8tJTIE5ArrayIdLi2E1C7mutable7alignedEx".into()]
}

pub fn numba_name(bytes: &[u8]) -> bool {
    parse_numba_symbol(&String::from_utf8_lossy(bytes)).is_some()
}
