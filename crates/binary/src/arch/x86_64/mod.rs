//! The x86-64 instruction set. [The parent module](super) says what each function is for.

mod arguments;
mod decoder;
mod frame_pointer;
mod plt;
mod references;
mod relocations;
mod special_frames;
mod stack_switch;
mod symbolic_execution;

use iced_x86::FlowControl;

pub(super) use arguments::reads_first_argument;
pub use decoder::decode;
use decoder::{is_call, jump_target};
pub(super) use frame_pointer::frame_pointer_distance;
pub(super) use plt::stubs;
pub(super) use references::*;
pub(super) use relocations::relocate;
pub(super) use special_frames::*;
pub(super) use stack_switch::follows_stack_switch;
pub(super) use symbolic_execution::rule_from_code;

use crate::elf::Elf;

pub(super) fn call_bytes() -> usize {
    7
}

pub(super) fn entry_frame_bytes() -> i64 {
    8
}

pub(super) fn ends_with_call(code: &[u8], _end: u64) -> bool {
    [5, 2, 3, 6, 4, call_bytes()].into_iter().any(|len| {
        let Some(start) = code.len().checked_sub(len).filter(|&start| matches!(code[start], 0xe8 | 0xff)) else {
            return false;
        };
        decode(&code[start..], 0).next().is_some_and(|call| call.len() == len && is_call(&call))
    })
}

pub(super) fn is_at_system_call(elf: &Elf, address: u64) -> bool {
    const SYSCALL: [u8; 2] = [0x0f, 0x05];
    let around = elf.code(&(address.saturating_sub(2)..address.saturating_add(3)));
    around.is_some_and(|bytes| bytes.windows(2).any(|pair| pair == SYSCALL))
}

pub(super) fn jump_targets(code: &[u8], address: u64) -> Vec<u64> {
    decode(code, address).filter_map(|instruction| jump_target(&instruction)).collect()
}

pub(super) fn landing_places(code: &[u8], address: u64) -> Vec<u64> {
    let mut places = vec![address];
    for instruction in decode(code, address) {
        places.extend(jump_target(&instruction));
        use FlowControl::*;
        // Padding is followed by a place that a jump table names, or else it would not be there.
        let is_padding = instruction.mnemonic() == iced_x86::Mnemonic::Nop;
        if is_padding || matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return) {
            places.push(instruction.next_ip());
        }
    }
    places.sort_unstable();
    places.dedup();
    places
}
