//! The stubs of a procedure linkage table.

use std::ops::Range;

use crate::arch::StubTarget;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BND: &[u8] = &[0xf2];

/// Stubs are matched as bytes: every file has them, and the decoder's tables take a millisecond to build.
pub fn stubs(code: &[u8], address: u64, stub_size: u64) -> Vec<(Range<u64>, StubTarget)> {
    let is_short = stub_size == 8 || matches!(code, [0xff, 0x25, _, _, _, _, 0x66, 0x90, ..]);
    let size = if is_short { 8 } else { 16 };
    let stubs = code.chunks_exact(size as usize).zip(0..).filter_map(|(stub, index)| {
        let start = address.checked_add(index * size)?;
        let end = start.checked_add(size)?;
        let stub = stub.strip_prefix(ENDBR64).unwrap_or(stub);
        let target = match *stub.strip_prefix(BND).unwrap_or(stub) {
            // jmp [rip + distance]
            [0xff, 0x25, a, b, c, d, ref rest @ ..] => {
                StubTarget::Slot((end - rest.len() as u64).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
            }
            // push index, or mold's mov r11d, index
            [0x68, a, b, c, d, ..] | [0x41, 0xbb, a, b, c, d, ..] => {
                StubTarget::Relocation(u32::from_le_bytes([a, b, c, d]) as usize)
            }
            _ => return None,
        };
        Some((start..end, target))
    });
    stubs.collect()
}
