//! The pieces of one function. The compiler moves code that seldom runs away from the rest, and stripping leaves those
//! pieces without a name.

use std::ops::Range;

use binary::Binary;
use binary::arch;
use binary::cfi::{Base, Formula, Value};

/// The piece at `address`, and all that jumps lead to. A jump that leaves a piece is a tail call, unless its target
/// begins with a frame already there.
pub fn parts(binary: &Binary, address: u64) -> Vec<Range<u64>> {
    let Some(main) = binary.function_extent(address) else { return Vec::new() };
    let at_entry = Formula::new(Base::Register(protocol::arch::SP)).plus(arch::entry_frame_bytes(binary.elf.cpu));
    let is_entry = |address| {
        binary.table_rule(address).is_none_or(|rule| matches!(rule.cfa, Value::Formula(end) if Some(end) == at_entry))
    };
    let (mut parts, mut scanned) = (vec![main], 0);
    while let Some(part) = parts.get(scanned).cloned() {
        for target in binary.elf.jump_targets(&part) {
            if !parts.iter().any(|part| part.contains(&target)) && !is_entry(target) {
                parts.extend(binary.table_extent(target));
            }
        }
        scanned += 1;
    }
    parts
}
