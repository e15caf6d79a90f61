//! The x86-64 System V ABI.

pub const REGISTER_COUNT: usize = 17;
pub const FRAME_POINTER: u8 = 6;
pub const SP: u8 = 7;
/// The return address column of unwind tables.
pub const PC: u8 = 16;
/// rbx, rbp and r12 to r15.
pub const CALLEE_SAVED: [u8; 6] = [3, FRAME_POINTER, 12, 13, 14, 15];
/// A function may keep values, saved registers too, this far below its stack pointer.
pub const RED_ZONE: u64 = 128;
pub const PAGE: u64 = 4096;
pub const ELF_MACHINE: u16 = 62;
/// The name of glibc's loader, wherever it is installed.
pub const LOADER: &[u8] = b"ld-linux-x86-64.so";
