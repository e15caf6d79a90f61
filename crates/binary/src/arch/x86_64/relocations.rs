//! The relocations in the objects of JIT compilers.

use object::{Relocation, RelocationFlags, RelocationKind, elf};

use crate::arch::relocate_data;

pub fn relocate(relocation: &Relocation, place: &mut [u8], address: u64, target: u64) -> bool {
    let (kind, bits) = match relocation.flags() {
        // The object crate lacks the one that LLVM's large code model puts into unwind tables.
        RelocationFlags::Elf { r_type: elf::R_X86_64_PC64 } => (RelocationKind::Relative, 64),
        _ => (relocation.kind(), relocation.size()),
    };
    relocate_data(kind, bits, place, address, target)
}
