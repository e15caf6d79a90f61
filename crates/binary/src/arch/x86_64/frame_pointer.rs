//! Working out the frame pointer, which the kernel does not tell of a blocked thread.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::{decode, is_call};

const MAX_INSTRUCTIONS: usize = 50_000;
const WORD: i64 = 8;

/// How far the two pointers are below the stack pointer at the function's entry, where that is known.
#[derive(Clone, Copy)]
struct Depths {
    stack: Option<i64>,
    frame: Option<i64>,
}

pub fn frame_pointer_distance(code: &[u8], start: u64, pc: u64) -> Option<u64> {
    let (mut paths, mut visited) = (vec![(start, Depths { stack: Some(0), frame: None })], FxHashSet::default());
    let mut at_jump_table = None;
    while let Some((address, mut depths)) = paths.pop() {
        let rest = address.checked_sub(start).and_then(|offset| code.get(offset as usize..));
        for instruction in decode(rest.unwrap_or_default(), address) {
            if instruction.ip() == pc {
                return depths.distance();
            }
            if visited.len() >= MAX_INSTRUCTIONS || !visited.insert(instruction.ip()) {
                break;
            }
            depths.follow(&instruction);
            match instruction.flow_control() {
                // It may be the last instruction, if it never returns.
                _ if is_call(&instruction) && instruction.next_ip() == pc => return depths.distance(),
                FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => continue,
                FlowControl::ConditionalBranch => {
                    paths.push((instruction.near_branch_target(), depths));
                    continue;
                }
                FlowControl::UnconditionalBranch => paths.push((instruction.near_branch_target(), depths)),
                FlowControl::IndirectBranch => at_jump_table = at_jump_table.or(depths.distance()),
                _ => {}
            }
            break;
        }
    }
    at_jump_table
}

impl Depths {
    fn distance(self) -> Option<u64> {
        u64::try_from(self.stack?.checked_sub(self.frame?)?).ok()
    }

    fn follow(&mut self, instruction: &Instruction) {
        let register = |index| {
            matches!(instruction.try_op_kind(index), Ok(OpKind::Register)).then(|| instruction.op_register(index))
        };
        let (amount, stack) = (instruction.try_immediate(1).ok().map(|value| value as i64), self.stack);
        let deeper = |amount: i64| stack?.checked_add(amount);
        match (instruction.mnemonic(), register(0), amount) {
            (Mnemonic::Push | Mnemonic::Pushfq, ..) => self.stack = deeper(WORD),
            (Mnemonic::Pop, Some(Register::RBP), _) => *self = Self { stack: deeper(-WORD), frame: None },
            (Mnemonic::Pop | Mnemonic::Popfq, ..) => self.stack = deeper(-WORD),
            (Mnemonic::Leave, ..) => *self = Self { stack: None, frame: None },
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Call, ..) => {}
            (Mnemonic::Sub, Some(Register::RSP), Some(amount)) => self.stack = deeper(amount),
            (Mnemonic::Add, Some(Register::RSP), Some(amount)) => self.stack = deeper(amount.wrapping_neg()),
            (Mnemonic::Mov, Some(Register::RBP), _) if register(1) == Some(Register::RSP) => self.frame = stack,
            (_, Some(Register::RSP), _) => self.stack = None,
            (_, Some(Register::RBP | Register::EBP), _) => self.frame = None,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTER: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
    const CALL: [u8; 5] = [0xe8, 0, 0, 0, 0];

    fn at_end(parts: &[&[u8]]) -> Option<u64> {
        let code = parts.concat();
        frame_pointer_distance(&code, 0x1000, 0x1000 + code.len() as u64)
    }

    #[test]
    fn pushes_and_fixed_room_count_but_an_early_return_does_not() {
        let (push_rbx, room, skip, leave) = ([0x53], [0x48, 0x83, 0xec, 0x18], [0x74, 2], [0xc9, 0xc3]);
        assert_eq!(at_end(&[&ENTER, &CALL]), Some(0));
        assert_eq!(at_end(&[&ENTER, &push_rbx, &room, &skip, &leave, &CALL]), Some(0x20));
    }

    #[test]
    fn room_that_varies_gives_no_answer() {
        let (subtract_rax, realign) = ([0x48, 0x29, 0xc4], [0x48, 0x83, 0xe4, 0xc0]);
        assert_eq!(at_end(&[&ENTER, &subtract_rax, &CALL]), None);
        assert_eq!(at_end(&[&ENTER, &realign, &CALL]), None);
    }
}
