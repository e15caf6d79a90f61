//! Disassembly, one module for each architecture. A recording may come from any of them, whatever runs this code.

mod aarch64;
mod x86_64;

use std::ops::Range;

pub struct Instruction {
    pub bytes: Range<u64>,
    pub text: String,
    /// Where a direct call or jump leads.
    pub target: Option<u64>,
}

/// `architecture` is as `uname -m` gives it.
pub fn disassemble(architecture: &str, address: u64, bytes: &[u8]) -> Option<Vec<Instruction>> {
    address.checked_add(bytes.len() as u64)?;
    match architecture {
        "x86_64" => Some(x86_64::disassemble(address, bytes)),
        "aarch64" => Some(aarch64::disassemble(address, bytes)),
        _ => None,
    }
}
