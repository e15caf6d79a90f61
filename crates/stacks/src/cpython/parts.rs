//! The pieces of one function. The compiler moves code that seldom runs away from the rest, and stripping leaves those
//! pieces without a name.

use std::ops::Range;

use crate::arch;
use crate::binary::Binary;
use crate::unwind::{Base, Formula, Value};

/// The piece at `address`, and those that it jumps to. A jump that leaves a piece is a tail call, unless its target
/// begins with a frame already there.
pub fn parts(binary: &Binary, address: u64) -> Vec<Range<u64>> {
    let Some(main) = binary.function_extent(address) else { return Vec::new() };
    let at_entry = Formula::new(Base::Register(walk::arch::SP)).plus(arch::ENTRY_FRAME_BYTES);
    let is_entry = |address| {
        binary
            .table_rule(address)
            .is_none_or(|rule| matches!(rule.frame_end, Value::Formula(end) if Some(end) == at_entry))
    };
    let mut parts = vec![main.clone()];
    for target in arch::jump_targets(binary.contents.code(&main).unwrap_or_default(), main.start) {
        if !parts.iter().any(|part| part.contains(&target)) && !is_entry(target) {
            parts.extend(binary.table_extent(target));
        }
    }
    parts
}
