//! PyPy's compiled code on x86-64.

use binary::arch::x86_64::decode;
use iced_x86::{FlowControl, Instruction};
use protocol::arch::{PC, Registers, SP, x86_64};
use walk::Memory;

use super::{IsCompiled, Shape};

/// From the frame's stack pointer to its return address.
const FRAME_BYTES: u64 = 184;
/// Where the caller's rbp, rbx and r12 to r15 are kept, by their DWARF numbers.
const SAVED_REGISTERS: [(usize, u64); 6] = [(6, 96), (3, 104), (12, 112), (13, 120), (14, 128), (15, 136)];
const RETURN: u8 = 0xc3;

/// `sub rsp, ...` starts a loop, and `cmp [rbp + ...], ...` a bridge.
const LOOP_START: [u8; 3] = [0x48, 0x81, 0xec];
const BRIDGE_START: [u8; 3] = [0x48, 0x81, 0x7d];

pub struct Code;

impl Shape for Code {
    fn caller_of_frame(&self, stack: &dyn Memory, frame: u64) -> Option<Registers> {
        let mut caller = Registers::default();
        caller.set(SP, Some(frame.checked_add(FRAME_BYTES + 8)?));
        caller.set(PC, Some(stack.word(frame + FRAME_BYTES)?));
        SAVED_REGISTERS
            .iter()
            .for_each(|&(number, offset)| caller.set(x86_64::SLOTS[number], stack.word(frame + offset)));
        Some(caller)
    }

    fn caller_at_entry(&self, stack: &dyn Memory, registers: &Registers) -> Registers {
        let mut caller = *registers;
        caller.set(PC, stack.word(registers.sp()));
        caller.set(SP, registers.sp().checked_add(8));
        caller
    }

    /// Every helper uses less than a trace does.
    fn is_within_helper(&self, depth: u64) -> bool {
        depth <= FRAME_BYTES - 8
    }

    fn latest_return(&self, stack: &dyn Memory, frame: u64) -> Option<u64> {
        stack.word(frame.checked_sub(8)?)
    }

    fn possible_returns(&self, stack: &dyn Memory, _: &Registers, frame: u64, _: &dyn Memory) -> Vec<u64> {
        self.latest_return(stack, frame).into_iter().collect()
    }

    /// Below the frame, the outermost return address is that of its own latest call.
    fn return_of_helper(
        &self,
        stack: &dyn Memory,
        registers: &Registers,
        frame: u64,
        is_compiled: IsCompiled,
    ) -> Option<u64> {
        let mut below = (registers.sp() / 8..frame / 8).rev().filter_map(|word| stack.word(word * 8));
        below.find(|pc| is_compiled(pc.wrapping_sub(1)))
    }

    /// It is one instruction, so only its first byte is ever interrupted.
    fn redirection_bytes(&self) -> u64 {
        1
    }

    fn starts_with_return(&self, code: &[u8]) -> bool {
        code.first() == Some(&RETURN)
    }

    fn ends_with_return(&self, code: &[u8]) -> bool {
        code.last() == Some(&RETURN)
    }

    fn first_instruction(&self, code: &[u8]) -> Option<(usize, bool)> {
        let word = code.chunks(8).position(|word| word.starts_with(&LOOP_START) || word.starts_with(&BRIDGE_START))?;
        Some((8 * word, code[8 * word..].starts_with(&LOOP_START)))
    }

    /// Within an operation, jumps are short.
    fn end_of_body(&self, code: &[u8], address: u64) -> Option<u64> {
        let leaves = |instruction: &Instruction| match instruction.flow_control() {
            FlowControl::Return | FlowControl::IndirectBranch => true,
            FlowControl::UnconditionalBranch => {
                !instruction.is_jmp_short() || instruction.near_branch_target() < instruction.ip()
            }
            _ => false,
        };
        decode(code, address).find(leaves).map(|last| last.next_ip())
    }
}
