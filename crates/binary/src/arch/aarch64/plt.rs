//! The stubs of a procedure linkage table.

use std::ops::Range;

use super::{Access, Operation, decode};
use crate::arch::StubTarget;

/// `stp x16, x30, [sp, #-16]!`, which begins the code that calls the loader's resolver.
pub const SAVE_FOR_RESOLVER: u32 = 0xa9bf_7bf0;

/// A stub is `adrp x16`, `ldr x17`, `add x16` and `br x17`. With branch protection it has up to two more instructions.
pub fn stubs(code: &[u8], address: u64, _stub_size: u64) -> Vec<(Range<u64>, StubTarget)> {
    let instructions: Vec<_> = decode(code, address).collect();
    let stub = |index: usize| {
        let (first, rest) = instructions[index..].split_first()?;
        let (Operation::Page { to: 16, page }, Operation::Access(Access { is_load: true, base: 16, offset, .. })) =
            (first.operation, rest.first()?.operation)
        else {
            return None;
        };
        let before = instructions[..index].last();
        let jump = rest.iter().take(4).find(|later| later.operation == Operation::IndirectJump(17))?;
        let start = before.filter(|it| it.operation == Operation::Entry).unwrap_or(first).address;
        let is_resolver = before.is_some_and(|it| it.word == SAVE_FOR_RESOLVER);
        (!is_resolver).then(|| (start..jump.next(), StubTarget::Slot(page.wrapping_add_signed(offset))))
    };
    (0..instructions.len()).filter_map(stub).collect()
}
