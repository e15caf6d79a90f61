//! The relocations in the objects of JIT compilers.

use object::{Relocation, RelocationFlags, elf};

use crate::arch::relocate_data;

/// Of those within instructions, only calls and jumps matter to unwinding.
pub fn relocate(relocation: &Relocation, place: &mut [u8], address: u64, target: u64) -> bool {
    const DISTANCE: u32 = 0x03ff_ffff;
    let RelocationFlags::Elf { r_type: elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 } = relocation.flags() else {
        return relocate_data(relocation.kind(), relocation.size(), place, address, target);
    };
    // A target that is out of reach gets a stub, of which the object says nothing.
    let words = target.wrapping_sub(address) as i64 >> 2;
    let Some(word) = place.first_chunk_mut().filter(|_| (-1 << 25..1 << 25).contains(&words)) else { return false };
    *word = (u32::from_le_bytes(*word) & !DISTANCE | words as u32 & DISTANCE).to_le_bytes();
    true
}
