//! The function that collects cycles. A thread with that on its stack is collecting, also while it runs finalizers.

use std::ops::Range;

use memchr::memmem;
use walk::elf::{self, Segments};

use super::parts::parts;
use crate::arch;
use crate::binary::Binary;

/// The function's name differs between versions, and distributions strip it. In all of them, it alone prints this.
const MESSAGE: &[u8] = b"gc: collecting generation";

/// Every piece of every copy that the compiler has made of it.
pub fn find_collector(binary: &Binary) -> Vec<Range<u64>> {
    let bytes = binary.contents.bytes;
    let segments: Vec<_> = Segments::of_file(&bytes).iter().flat_map(|table| table.iter(&bytes)).collect();
    let loaded = || {
        let fixed = segments.iter().filter(|segment| segment.kind == elf::LOAD && segment.flags & elf::WRITABLE == 0);
        fixed.filter_map(|segment| Some((segment, binary.contents.bytes_at(segment.address)?)))
    };
    // Constants follow the code.
    let message =
        loaded().rev().find_map(|(segment, bytes)| Some(segment.address + memmem::find(bytes, MESSAGE)? as u64));
    let Some(message) = message else { return Vec::new() };
    let code = loaded().filter(|(segment, _)| segment.flags & elf::EXECUTABLE != 0);
    let mentions = code.flat_map(|(segment, code)| arch::loads_of_address(code, segment.address, message));
    mentions.flat_map(|mention| parts(binary, mention)).collect()
}
