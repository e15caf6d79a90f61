//! The procedure call standard of 64-bit Arm.

use super::{Cpu, PC, VECTOR_WORDS};

pub const CPU: Cpu = Cpu::Aarch64;
pub const ELF_MACHINE: u16 = 183;
/// Nothing is kept below the stack pointer.
pub const RED_ZONE: u64 = 0;
/// A kernel is built for pages of 4, 16 or 64 KiB.
pub const LARGEST_PAGE: u64 = 64 << 10;
pub const LOADER: &[u8] = b"ld-linux-aarch64.so";

/// x0 to x30, sp and pc have the slots of their DWARF numbers.
pub fn slot(dwarf_number: u16) -> Option<u8> {
    const VG: u16 = 46;
    match dwarf_number {
        VG => Some(VECTOR_WORDS),
        number => u8::try_from(number).ok().filter(|&slot| slot <= PC),
    }
}
