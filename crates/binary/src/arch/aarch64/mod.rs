//! The A64 instruction set. [The parent module](super) says what each function is for.

mod arguments;
mod decoder;
mod frame_pointer;
mod plt;
mod references;
mod relocations;
mod special_frames;
mod stack_switch;
mod symbolic_execution;

pub(super) use arguments::reads_first_argument;
pub use decoder::{Access, Instruction, Operation, SIZE, decode};
pub(super) use frame_pointer::frame_pointer_distance;
pub(super) use plt::stubs;
pub(super) use references::*;
pub(super) use relocations::relocate;
pub(super) use special_frames::*;
pub(super) use stack_switch::follows_stack_switch;
pub(super) use symbolic_execution::rule_from_code;

use crate::elf::Elf;

pub(super) fn call_bytes() -> usize {
    SIZE as usize
}

pub(super) fn entry_frame_bytes() -> i64 {
    0
}

pub(super) fn ends_with_call(code: &[u8], end: u64) -> bool {
    decoder::last(code, end).is_some_and(|last| last.is_call())
}

pub(super) fn is_at_system_call(elf: &Elf, address: u64) -> bool {
    let Some(next) = address.checked_next_multiple_of(SIZE) else { return false };
    let is_call = |at| decoder::at(elf, at).is_some_and(|found| found.operation == Operation::SystemCall);
    is_call(next) || is_call(next.wrapping_sub(SIZE))
}

pub(super) fn jump_targets(code: &[u8], address: u64) -> Vec<u64> {
    decode(code, address).filter_map(|instruction| instruction.jump_target()).collect()
}

pub(super) fn landing_places(code: &[u8], address: u64) -> Vec<u64> {
    let mut places = vec![address];
    for instruction in decode(code, address) {
        places.extend(instruction.jump_target());
        // Padding is followed by a place that a jump table names, or else it would not be there.
        if instruction.operation == Operation::Padding || !instruction.falls_through() {
            places.push(instruction.next());
        }
    }
    places.sort_unstable();
    places.dedup();
    places
}

#[cfg(test)]
fn assembled(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
