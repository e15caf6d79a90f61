//! The function that collects cycles. A thread with that on its stack is collecting, also while it runs finalizers.

use std::ops::Range;

use memchr::memmem;

use super::parts::parts;
use binary::Binary;
use binary::arch;

/// The function's name differs between versions, and distributions strip it. In all of them, it alone prints this.
const MESSAGE: &[u8] = b"gc: collecting generation";

/// Every piece of every copy that the compiler has made of it.
pub fn find_collector(binary: &Binary) -> Vec<Range<u64>> {
    let segments: Vec<_> = binary.elf.read_only_segments().collect();
    // Constants follow the code.
    let message =
        segments.iter().rev().find_map(|&(address, bytes)| Some(address + memmem::find(bytes, MESSAGE)? as u64));
    let Some(message) = message else { return Vec::new() };
    let code = segments.iter().filter(|&&(address, _)| binary.elf.code_at(address).is_some());
    let mentions = code.flat_map(|&(address, code)| arch::loads_of_address(binary.elf.cpu, code, address, message));
    mentions.flat_map(|mention| parts(binary, mention)).collect()
}
