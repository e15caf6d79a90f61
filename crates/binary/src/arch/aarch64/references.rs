//! The addresses of code and data that instructions refer to.
//!
//! An address takes two instructions, which may lie far apart: one for its page and one for the rest. GCC also reaches
//! neighbouring variables from one anchor, with a third.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::decoder::{self, registers_in, words};
use super::{Instruction, Operation, SIZE, decode};
use crate::arch::{Reference, ReferenceKind};

/// An address that an instruction has completed.
struct Mention {
    at: u64,
    address: u64,
    /// Missing if it is only read or written.
    register: Option<u8>,
    /// Only another address was wanted, at a distance from it.
    is_anchor: bool,
}

/// For each register, the address that it holds, and unless that is only a page, the index of its mention.
type Held = [Option<(u64, Option<u32>)>; 32];

fn mentions(instructions: impl Iterator<Item = Instruction>) -> impl Iterator<Item = Mention> {
    let (mut found, mut held) = (Vec::<Mention>::new(), Held::default());
    // What jumps bring to the places ahead. An epilogue on the way there overwrites most registers.
    let (mut ahead, mut is_reached) = (FxHashMap::<u64, Held>::default(), true);
    for instruction in instructions {
        let brought = ahead.remove(&instruction.address).filter(|_| !is_reached);
        is_reached |= instruction.operation != Operation::Padding;
        held = brought.unwrap_or(held);
        let mut from = |base: u8, distance: i64| {
            let (address, mention) = held[usize::from(base)]?;
            mention.into_iter().for_each(|index| found[index as usize].is_anchor |= distance != 0);
            Some(address.wrapping_add_signed(distance))
        };
        let completed = match instruction.operation {
            Operation::Address { to, address } => Some((address, Some(to))),
            Operation::Add { to, from: base, amount } => from(base, amount).map(|address| (address, Some(to))),
            Operation::Access(access) => from(access.base, access.offset).map(|address| (address, None)),
            _ => None,
        };
        // A page that is only copied is still no address. The `add` that completes one is another instruction.
        let is_move = instruction.word >> 24 == 0xaa;
        let copied = match instruction.operation {
            Operation::Page { to, page } => Some((to, page)),
            Operation::Add { to, from, .. } if is_move => {
                held[usize::from(from)].filter(|(_, mention)| mention.is_none()).map(|(page, _)| (to, page))
            }
            _ => None,
        };
        registers_in(instruction.written()).for_each(|register| held[usize::from(register)] = None);
        if let Some((register, page)) = copied {
            held[usize::from(register)] = Some((page, None));
        } else if let Some((address, register)) = completed {
            register.into_iter().for_each(|it| held[usize::from(it)] = Some((address, Some(found.len() as u32))));
            found.push(Mention { at: instruction.address, address, register, is_anchor: false });
        }
        if let Some(target) = instruction.jump_target().filter(|&target| target > instruction.address) {
            ahead.entry(target).or_insert(held);
        }
        is_reached &= instruction.falls_through();
    }
    found.into_iter().filter(|mention| !mention.is_anchor)
}

pub fn references(code: &[u8], address: u64) -> Vec<Reference> {
    let addresses = mentions(decode(code, address)).filter_map(|Mention { at, address, register, .. }| {
        let kind = if register? == 0 { ReferenceKind::FirstArgument } else { ReferenceKind::Address };
        Some(Reference { at, kind, target: address })
    });
    let mut references: Vec<_> = decode(code, address).filter_map(transfer).chain(addresses).collect();
    references.sort_by_key(|reference| reference.at);
    references
}

fn transfer(instruction: Instruction) -> Option<Reference> {
    let (kind, target) = match instruction.operation {
        Operation::Call(target) => (ReferenceKind::Call, target),
        Operation::IndirectCall => (ReferenceKind::Call, 0),
        Operation::Jump(target) => (ReferenceKind::Jump, target),
        Operation::Branch(target) => (ReferenceKind::Branch, target),
        _ if instruction.falls_through() => return None,
        _ => (ReferenceKind::End, 0),
    };
    Some(Reference { at: instruction.address, kind, target })
}

pub fn call_target(code: &[u8], end: u64) -> Option<u64> {
    let Operation::Call(target) = decoder::last(code, end)?.operation else { return None };
    Some(target)
}

pub fn transfers_to(code: &[u8], address: u64, target: u64) -> Vec<Reference> {
    let leads_there = |&(at, word): &(u64, u32)| {
        word & 0x7fff_ffff == 0x1400_0000 | (target.wrapping_sub(at) >> 2) as u32 & 0x03ff_ffff
    };
    let found = words(code, address).filter(leads_there).filter_map(|(at, word)| transfer(Instruction::new(word, at)));
    found.filter(|reference| reference.target == target).collect()
}

pub fn mentioned_addresses(code: &[u8], address: u64, image: Range<u64>) -> Vec<u64> {
    let body = decode(code, address).take_while(|instruction| !matches!(instruction.operation, Operation::Return(_)));
    mentions(body).map(|mention| mention.address).filter(|address| image.contains(address)).collect()
}

pub fn possible_addresses(code: &[u8], address: u64) -> Vec<u64> {
    let targets = decode(code, address).filter_map(transfer).map(|reference| reference.target);
    targets.chain(mentions(decode(code, address)).map(|mention| mention.address)).collect()
}

pub fn loads_of_address(code: &[u8], address: u64, target: u64) -> Vec<u64> {
    /// How far before the `add` its `adrp` is looked for.
    const REACH: u64 = 256 * SIZE;
    let is_add = |word: u32| word & 0xffff_fc00 == 0x9100_0000 | (target as u32 & 0xfff) << 10;
    let is_adr = |word: u32| word & 0x9f00_0000 == 0x1000_0000;
    let loads_it = |&(at, word): &(u64, u32)| match Instruction::new(word, at).operation {
        Operation::Address { address, .. } => address == target,
        Operation::Add { from, .. } => {
            let end = at.wrapping_sub(address);
            let start = end.saturating_sub(REACH);
            let before = decode(&code[start as usize..end as usize], address.wrapping_add(start));
            let last_write = before.filter(|instruction| instruction.writes(from)).last();
            last_write.is_some_and(|it| it.operation == Operation::Page { to: from, page: target & !0xfff })
        }
        _ => false,
    };
    words(code, address).filter(|&(_, word)| is_add(word) || is_adr(word)).filter(loads_it).map(|(at, _)| at).collect()
}

#[cfg(test)]
mod tests {
    use super::super::assembled;
    use super::*;

    fn addresses(words: &[u32]) -> Vec<(u64, ReferenceKind)> {
        let found = references(&assembled(words), 0x1000).into_iter();
        let is_address = |it: &Reference| matches!(it.kind, ReferenceKind::Address | ReferenceKind::FirstArgument);
        found.filter(is_address).map(|it| (it.target, it.kind)).collect()
    }

    #[test]
    fn a_page_lasts_across_an_early_return() {
        let code = [
            0xb000_0013, // adrp x19, 0x2000
            0xb400_0060, // cbz x0, to the add
            0xf940_0bf3, // ldr x19, [sp, #16]
            0xd65f_03c0, // ret
            0x9100_4260, // add x0, x19, #16
        ];
        assert_eq!(addresses(&code), [(0x2010, ReferenceKind::FirstArgument)]);
    }

    #[test]
    fn an_anchor_is_no_reference_and_a_call_ends_a_scratch_register() {
        let code = [
            0xb000_0001, // adrp x1, 0x2000
            0x9100_4021, // add x1, x1, #16
            0x9100_8022, // add x2, x1, #32
            0x9400_0100, // bl
            0x9100_8023, // add x3, x1, #32
        ];
        assert_eq!(addresses(&code), [(0x2030, ReferenceKind::Address)]);
        assert_eq!(loads_of_address(&assembled(&code), 0x1000, 0x2010), [0x1004]);
        assert_eq!(loads_of_address(&assembled(&code), 0x1000, 0x3010), [0; 0]);
    }
}
