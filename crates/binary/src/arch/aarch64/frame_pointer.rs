//! Working out the frame pointer, which the kernel does not tell of a blocked thread.

use std::collections::VecDeque;

use protocol::arch::{FRAME_POINTER, SP};
use rustc_hash::FxHashSet;

use super::decoder::Constants;
use super::{Instruction, Operation, decode};

const MAX_INSTRUCTIONS: usize = 50_000;

/// How far the two pointers are below the stack pointer at the function's entry, where that is known.
#[derive(Clone, Copy)]
pub struct Depths {
    pub stack: Option<i64>,
    frame: Option<i64>,
}

pub fn frame_pointer_distance(code: &[u8], start: u64, pc: u64) -> Option<u64> {
    depths_at(code, start, pc).map_or_else(|at_jump_table| at_jump_table, Some)?.distance()
}

/// Those on a path from the function's start to `pc`. If only a jump table can lead there, it fails with those at one.
pub fn depths_at(code: &[u8], start: u64, pc: u64) -> Result<Depths, Option<Depths>> {
    let mut paths = VecDeque::from([(start, Depths { stack: Some(0), frame: None })]);
    let (mut visited, mut at_jump_table) = (FxHashSet::default(), None);
    while let Some((address, mut depths)) = paths.pop_back() {
        let rest = address.checked_sub(start).and_then(|offset| code.get(offset as usize..));
        let mut constants = Constants::default();
        for instruction in decode(rest.unwrap_or_default(), address) {
            if instruction.address == pc {
                return Ok(depths);
            }
            if visited.len() >= MAX_INSTRUCTIONS || !visited.insert(instruction.address) {
                break;
            }
            depths.follow(&instruction, &constants);
            constants.follow(&instruction);
            match instruction.operation {
                // It may be the last instruction, if it never returns.
                _ if instruction.is_call() && instruction.next() == pc => return Ok(depths),
                // What follows such a call belongs to another path, which must get there first.
                _ if instruction.is_call() => paths.push_front((instruction.next(), depths)),
                Operation::Branch(target) => {
                    paths.push_back((target, depths));
                    continue;
                }
                Operation::Jump(target) => paths.push_back((target, depths)),
                Operation::IndirectJump(_) => at_jump_table = at_jump_table.or(depths.distance().map(|_| depths)),
                _ if instruction.falls_through() => continue,
                _ => {}
            }
            break;
        }
    }
    Err(at_jump_table)
}

impl Depths {
    fn distance(self) -> Option<u64> {
        u64::try_from(self.stack?.checked_sub(self.frame?)?).ok()
    }

    fn follow(&mut self, instruction: &Instruction, constants: &Constants) {
        let addition = match instruction.operation {
            Operation::Access(access) if access.step != 0 => Some((access.base, access.base, access.step)),
            _ => constants.addition(instruction),
        };
        let before = *self;
        let after = |register| match addition.filter(|&(to, ..)| to == register)? {
            (_, SP, amount) => before.stack?.checked_sub(amount),
            (_, FRAME_POINTER, amount) => before.frame?.checked_sub(amount),
            _ => None,
        };
        for (register, depth) in [(SP, &mut self.stack), (FRAME_POINTER, &mut self.frame)] {
            if instruction.writes(register) {
                *depth = after(register);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::assembled;
    use super::*;

    /// `stp x29, x30, [sp, #-32]!` and `mov x29, sp`
    const ENTER: [u32; 2] = [0xa9be_7bfd, 0x9100_03fd];
    const CALL: [u32; 1] = [0x9400_0100];

    fn at_end(parts: &[&[u32]]) -> Option<u64> {
        let code = assembled(&parts.concat());
        frame_pointer_distance(&code, 0x1000, 0x1000 + code.len() as u64)
    }

    #[test]
    fn fixed_room_counts_but_an_early_return_does_not() {
        let (room, skip, leave) = ([0xd100_83ff], [0xb400_0080], [0x9100_83ff, 0xa8c2_7bfd, 0xd65f_03c0]);
        assert_eq!(at_end(&[&ENTER, &CALL]), Some(0));
        assert_eq!(at_end(&[&ENTER, &room, &skip, &leave, &CALL]), Some(0x20));
        let (large_size, subtract_x12) = ([0xd284_020c], [0xcb2c_63ff]);
        assert_eq!(at_end(&[&ENTER, &large_size, &subtract_x12, &CALL]), Some(0x2010));
    }

    #[test]
    fn room_that_varies_gives_no_answer() {
        let (subtract_x12, one_vector) = ([0xcb2c_63ff], [0x043f_57ff]);
        assert_eq!(at_end(&[&ENTER, &subtract_x12, &CALL]), None);
        assert_eq!(at_end(&[&ENTER, &one_vector, &CALL]), None);
    }
}
