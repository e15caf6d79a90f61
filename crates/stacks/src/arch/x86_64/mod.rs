mod epilogue;
mod prologue;
pub mod pypy;

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind, Register};

pub use epilogue::rule_from_code;
pub use prologue::{call_target, frame_pointer_distance};

/// A call instruction is at most this long, leaving prefixes aside.
pub const CALL_BYTES: usize = 7;
/// How far above its stack pointer a function's frame ends when it is entered.
pub const ENTRY_FRAME_BYTES: i64 = 8;

fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> + '_ {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter()
}

/// Whether the address just after these bytes can be a return address.
pub fn ends_with_call(code: &[u8]) -> bool {
    [5, 2, 3, 6, 4, CALL_BYTES].into_iter().any(|len| {
        let Some(start) = code.len().checked_sub(len).filter(|&start| matches!(code[start], 0xe8 | 0xff)) else {
            return false;
        };
        decode(&code[start..], 0).next().is_some_and(|call| call.len() == len && is_call(&call))
    })
}

fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}

pub fn jump_targets(code: &[u8], address: u64) -> impl Iterator<Item = u64> + '_ {
    decode(code, address).filter_map(|instruction| jump_target(&instruction))
}

fn jump_target(instruction: &Instruction) -> Option<u64> {
    matches!(instruction.flow_control(), FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch)
        .then(|| instruction.near_branch_target())
}

/// The instructions of a function that may be reached other than from the one before, in ascending order.
pub fn landing_places(code: &[u8], address: u64) -> Vec<u64> {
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

/// The addresses within `image` that the instructions mention, up to the first return.
pub fn mentioned_addresses(code: &[u8], address: u64, image: Range<u64>) -> impl Iterator<Item = u64> + '_ {
    let body = decode(code, address).take_while(|instruction| instruction.flow_control() != FlowControl::Return);
    body.filter_map(move |instruction| {
        let mut operands = (0..instruction.op_count()).map(|operand| match instruction.op_kind(operand) {
            OpKind::Memory if instruction.memory_base() == Register::RIP => Some(instruction.ip_rel_memory_address()),
            _ => instruction.try_immediate(operand).ok(),
        });
        operands.find_map(|operand| operand.filter(|address| image.contains(address)))
    })
}

/// The instructions that put `target` into one of the first eight registers, as for a call's first arguments. It
/// searches for their encodings, since decoding a whole library takes too long.
pub fn loads_of_address(code: &[u8], address: u64, target: u64) -> Vec<u64> {
    const LEA: [u8; 2] = [0x48, 0x8d];
    const LEA_BYTES: usize = 7;
    const MOV: Range<u8> = 0xb8..0xc0;
    let is_relative = |&offset: &usize| {
        let Some(&[_, _, mode, ref distance @ ..]) = code[offset..].first_chunk::<LEA_BYTES>() else { return false };
        let next = address.wrapping_add((offset + LEA_BYTES) as u64);
        mode & 0xc7 == 5 && next.wrapping_add_signed(i32::from_le_bytes(*distance).into()) == target
    };
    let mut offsets: Vec<_> = memchr::memmem::find_iter(code, &LEA).filter(is_relative).collect();
    if let Some(constant) = u32::try_from(target).ok().filter(|_| offsets.is_empty()).map(u32::to_le_bytes) {
        let before = memchr::memmem::find_iter(code, &constant).filter_map(|offset| offset.checked_sub(1));
        offsets.extend(before.filter(|&offset| MOV.contains(&code[offset])));
    }
    offsets.into_iter().map(|offset| address.wrapping_add(offset as u64)).collect()
}

/// With its size in bits. The object crate lacks the one that LLVM's large code model puts into unwind tables.
pub fn relocation_kind(relocation: &object::Relocation) -> (object::RelocationKind, u8) {
    match relocation.flags() {
        object::RelocationFlags::Elf { r_type: object::elf::R_X86_64_PC64 } => (object::RelocationKind::Relative, 64),
        _ => (relocation.kind(), relocation.size()),
    }
}
