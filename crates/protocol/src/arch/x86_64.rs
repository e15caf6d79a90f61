//! The x86-64 System V ABI.

use super::{Cpu, FRAME_POINTER, PC, SP};

pub const CPU: Cpu = Cpu::X86_64;
pub const ELF_MACHINE: u16 = 62;
/// A function may keep values, saved registers too, this far below its stack pointer.
pub const RED_ZONE: u64 = 128;
pub const LARGEST_PAGE: u64 = 4 << 10;
pub const LOADER: &[u8] = b"ld-linux-x86-64.so";

/// Those of rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, and rip, which is the order of DWARF.
pub const SLOTS: [u8; 17] = [0, 1, 2, RBX, 4, 5, FRAME_POINTER, SP, 8, 9, 10, 11, 20, 21, 22, 23, PC];
pub const RBX: u8 = 19;
/// rbx, rbp and r12 to r15.
pub const PRESERVED: [u8; 6] = [RBX, FRAME_POINTER, 20, 21, 22, 23];

pub fn slot(dwarf_number: u16) -> Option<u8> {
    SLOTS.get(usize::from(dwarf_number)).copied()
}
