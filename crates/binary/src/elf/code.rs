//! The instructions of an ELF file.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::ProgramHeader;

use super::Elf;
use crate::arch::{self, Reference};

impl Elf {
    /// From `address` to the end of its segment, if that is executable.
    pub fn code_at(&self, address: u64) -> Option<&'static [u8]> {
        let mut executable = self.segments(elf::PT_LOAD).filter(|segment| segment.p_flags(LE).contains(elf::PF_X));
        executable.find_map(|segment| self.rest_of(segment, address))
    }

    pub fn code(&self, extent: &Range<u64>) -> Option<&'static [u8]> {
        self.code_at(extent.start)?.get(..extent.end.checked_sub(extent.start)? as usize)
    }

    /// Those in one function's code, ascending.
    pub fn references(&self, function: &Range<u64>) -> Vec<Reference> {
        arch::references(self.cpu, self.code(function).unwrap_or_default(), function.start)
    }

    /// Where one function's code jumps to.
    pub fn jump_targets(&self, function: &Range<u64>) -> Vec<u64> {
        arch::jump_targets(self.cpu, self.code(function).unwrap_or_default(), function.start)
    }

    /// The direct calls of `target` and the jumps to it, in all the code.
    pub fn transfers_to(&self, target: u64) -> impl Iterator<Item = Reference> {
        let code = self.read_only_segments().filter(|&(address, _)| self.code_at(address).is_some());
        code.flat_map(move |(address, code)| arch::transfers_to(self.cpu, code, address, target))
    }

    /// The target of the direct call that returns to this address.
    pub fn callee_before(&self, return_address: u64) -> Option<u64> {
        arch::call_target(self.cpu, self.code_before(return_address)?, return_address)
    }

    /// As many of the bytes before `address` as a call instruction can have, or fewer at the start of a segment.
    pub fn code_before(&self, address: u64) -> Option<&'static [u8]> {
        (1..=arch::call_bytes(self.cpu) as u64).rev().find_map(|len| self.code(&(address.checked_sub(len)?..address)))
    }
}
