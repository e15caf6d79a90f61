//! What can only be learnt from a file's instructions. An architecture without a module here yields nothing.

mod x86_64;

use std::ops::Range;

use object::elf::{EM_X86_64, Machine};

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
