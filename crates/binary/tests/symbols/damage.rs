use std::path::Path;
use std::sync::Arc;

use coresample_binary::OwnFiles;
use coresample_binary::symbols::Symbols;

use crate::workshop::{Workshop, assert_has_names, read};

/// Asks everything, and returns how many answers there were.
fn question(bytes: Vec<u8>, addresses: &[u64]) -> usize {
    let path = Path::new("/damaged.so");
    let symbols = &Symbols::new(bytes.leak(), path, Arc::new(OwnFiles));
    let frames = addresses.iter().chain(&[0, u64::MAX]).map(|&address| symbols.frames_at(address).len());
    frames.sum::<usize>() + symbols.symbols().count() + symbols.line_rows(0..u64::MAX).len()
}

#[test]
fn what_is_not_elf_has_no_names() {
    for bytes in [&b""[..], b"\x7fELF", b"#!/bin/sh\n", &[0; 4096], &[0xff; 4096]] {
        assert_eq!(question(bytes.to_vec(), &[0x1000]), 0);
    }
}

#[test]
fn damaged_dwarf_leaves_the_symbols() {
    let workshop = Workshop::after(
        "gcc -O2 -g -shared -fPIC kernel.c -o k.so; objcopy --update-section .debug_info=physics.cpp k.so",
    );
    assert_has_names(&workshop.open("k.so"), &["relax", "scaled"]);
}

#[test]
fn no_truncation_or_changed_bytes_cause_a_panic() {
    let workshop = Workshop::after(
        "gcc -O2 -g -shared -fPIC -Wl,-z,noseparate-code,-z,norelro kernel.c -o k.so
        objcopy --compress-debug-sections k.so compressed.so",
    );
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut random = |below: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state as usize % below
    };
    for library in ["k.so", "compressed.so"] {
        let original = read(&workshop.path(library)).unwrap();
        let addresses: Vec<u64> =
            workshop.open(library).symbols().flat_map(|symbol| symbol.extent.step_by(16)).collect();
        assert!(question(original.to_vec(), &addresses) > addresses.len());
        for length in (0..original.len()).step_by(97) {
            question(original[..length].to_vec(), &addresses);
        }
        for _ in 0..1500 {
            let mut bytes = original.to_vec();
            for _ in 0..1 + random(12) {
                let at = random(bytes.len() - 8);
                match random(3) {
                    0 => bytes[at & !7..][..8].fill(0xff),
                    1 => bytes[at] = 0,
                    _ => bytes[at] = random(256) as u8,
                }
            }
            question(bytes, &addresses);
        }
    }
}
