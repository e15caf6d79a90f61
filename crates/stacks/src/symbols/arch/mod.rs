//! What can only be learnt from a file's instructions. An architecture without a module here yields nothing.

mod x86_64;

use std::ops::Range;

use object::elf::{EM_X86_64, Machine};

use super::elf::Elf;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StubTarget {
    /// The stub jumps through this entry of the global offset table.
    Slot(u64),
    /// The stub asks the loader to resolve the relocation with this index.
    Relocation(usize),
}

/// The stubs in a PLT section. `stub_size` is 0 where the linker did not state it.
pub fn stubs(machine: Machine, code: &[u8], address: u64, stub_size: u64) -> Vec<(Range<u64>, StubTarget)> {
    match machine {
        EM_X86_64 => x86_64::stubs(code, address, stub_size),
        _ => Vec::new(),
    }
}

/// An instruction that names an address or leaves the straight path.
#[derive(Clone, Copy)]
pub struct Reference {
    pub at: u64,
    pub kind: ReferenceKind,
    /// 0 where it is not known.
    pub target: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReferenceKind {
    /// The address is loaded into a register.
    Address,
    /// It is loaded into the register of a call's first argument.
    FirstArgument,
    Call,
    Jump,
    Branch,
    /// A return, a trap or an indirect jump.
    End,
}

/// Those in one function's code, ascending.
pub fn references(elf: &Elf, function: &Range<u64>) -> Vec<Reference> {
    let code = elf.bytes_at(function.start).and_then(|code| code.get(..(function.end - function.start) as usize));
    match (elf.machine, code) {
        (EM_X86_64, Some(code)) => x86_64::references(code, function.start),
        _ => Vec::new(),
    }
}

/// The target of the direct call that returns to this address.
pub fn callee_before(elf: &Elf, return_address: u64) -> Option<u64> {
    match elf.machine {
        EM_X86_64 => x86_64::callee_before(elf, return_address),
        _ => None,
    }
}
