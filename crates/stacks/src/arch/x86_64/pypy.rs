//! The native frame of PyPy's compiled code, which is the same for every trace.

/// From the frame's stack pointer to its return address.
pub const FRAME_BYTES: u64 = 184;
/// Where the caller's rbp, rbx and r12 to r15 are kept.
pub const SAVED_REGISTERS: [(u8, u64); 6] = [(6, 96), (3, 104), (12, 112), (13, 120), (14, 128), (15, 136)];
pub const RETURN_INSTRUCTION: u8 = 0xc3;
