//! The addresses of code and data that instructions refer to.

use std::ops::Range;

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};

use super::decode;
use crate::arch::{Reference, ReferenceKind};

pub fn references(code: &[u8], address: u64) -> Vec<Reference> {
    let references = decode(code, address).filter_map(|instruction| {
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        let (kind, target) = match instruction.mnemonic() {
            Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                let is_argument = instruction.op0_register() == Register::RDI;
                let kind = if is_argument { ReferenceKind::FirstArgument } else { ReferenceKind::Address };
                (kind, instruction.ip_rel_memory_address())
            }
            Mnemonic::Call => (ReferenceKind::Call, instruction.near_branch_target()),
            Mnemonic::Jmp if is_direct => (ReferenceKind::Jump, instruction.near_branch_target()),
            Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Ud2 => (ReferenceKind::End, 0),
            _ if is_direct => (ReferenceKind::Branch, instruction.near_branch_target()),
            _ => return None,
        };
        Some(Reference { at: instruction.ip(), kind, target })
    });
    references.collect()
}

pub fn call_target(code: &[u8], end: u64) -> Option<u64> {
    let &[0xe8, ref distance @ ..] = code.last_chunk::<5>()? else { return None };
    Some(end.wrapping_add_signed(i32::from_le_bytes(*distance).into()))
}

/// Only the forms with a distance of four bytes are looked for.
pub fn transfers_to(code: &[u8], address: u64, target: u64) -> Vec<Reference> {
    let transfer = |offset: usize| {
        let &[opcode, ref distance @ ..] = code[offset..].first_chunk::<5>()?;
        let at = address.wrapping_add(offset as u64);
        let kind = if opcode == 0xe8 { ReferenceKind::Call } else { ReferenceKind::Jump };
        let leads_to = at.wrapping_add(5).wrapping_add_signed(i32::from_le_bytes(*distance).into());
        (leads_to == target).then_some(Reference { at, kind, target })
    };
    memchr::memchr2_iter(0xe8, 0xe9, code).filter_map(transfer).collect()
}

pub fn mentioned_addresses(code: &[u8], address: u64, image: Range<u64>) -> Vec<u64> {
    let body = decode(code, address).take_while(|instruction| instruction.flow_control() != FlowControl::Return);
    let mentioned = body.filter_map(move |instruction| {
        let mut operands = (0..instruction.op_count()).map(|operand| match instruction.op_kind(operand) {
            OpKind::Memory if instruction.memory_base() == Register::RIP => Some(instruction.ip_rel_memory_address()),
            _ => instruction.try_immediate(operand).ok(),
        });
        operands.find_map(|operand| operand.filter(|address| image.contains(address)))
    });
    mentioned.collect()
}

pub fn possible_addresses(code: &[u8], address: u64) -> Vec<u64> {
    let numbers = decode(code, address).flat_map(|instruction| {
        (0..instruction.op_count()).filter_map(move |operand| match instruction.op_kind(operand) {
            OpKind::NearBranch64 => Some(instruction.near_branch_target()),
            OpKind::Memory => Some(instruction.memory_displacement64()),
            _ => instruction.try_immediate(operand).ok(),
        })
    });
    numbers.collect()
}

/// Only the first eight registers are looked for.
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
