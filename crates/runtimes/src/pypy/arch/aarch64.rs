//! PyPy's compiled code on aarch64. It uses the link register for other things between calls, and x29 points into the heap.

use binary::arch::aarch64::{Instruction, Operation, SIZE, decode};
use protocol::arch::{FRAME_POINTER, LINK, PC, Registers, SP};
use walk::Memory;

use super::{IsCompiled, Shape};

const FRAME_BYTES: u64 = 80;
/// The write barrier of a frame needs the most.
const HELPER_BYTES: u64 = 208;
/// The return address comes first. Compiled code uses no other register that a callee must preserve.
const SAVED_REGISTERS: [(u8, u64); 3] = [(FRAME_POINTER, 8), (19, 64), (20, 72)];
/// How far below a trace's frame a function of the runtime keeps its return address, as a rule.
const CALLEE_BYTES: u64 = 512;
/// A far jump or call builds its target in a register, in four instructions.
const FAR_BYTES: u64 = 5 * SIZE;
const RETURN: [u8; 4] = 0xd65f_03c0u32.to_le_bytes();

/// `stp x30, x29, [sp, #-80]!` starts a loop, and `ldr x16, [x29, ...]` a bridge.
const LOOP_START: u32 = 0xa9bb_77fe;
const BRIDGE_START: u32 = 0xf940_03b0;
const LOAD_OFFSET: u32 = 0xfff << 10;

pub struct Code;

impl Shape for Code {
    fn caller_of_frame(&self, stack: &dyn Memory, frame: u64) -> Option<Registers> {
        let mut caller = Registers::default();
        caller.set(SP, Some(frame.checked_add(FRAME_BYTES)?));
        caller.set(PC, Some(stack.word(frame)?));
        SAVED_REGISTERS.iter().for_each(|&(register, offset)| caller.set(register, stack.word(frame + offset)));
        Some(caller)
    }

    fn caller_at_entry(&self, _: &dyn Memory, registers: &Registers) -> Registers {
        let mut caller = *registers;
        caller.forget_scratch();
        caller.set(PC, registers.get(LINK));
        caller.set(SP, Some(registers.sp()));
        caller
    }

    /// At the depth of a whole frame, it is a trace that is not in the list of calls yet, or not any more.
    fn is_within_helper(&self, depth: u64) -> bool {
        depth <= HELPER_BYTES && depth != FRAME_BYTES
    }

    /// Each callee keeps it where it likes.
    fn latest_return(&self, _: &dyn Memory, _frame: u64) -> Option<u64> {
        None
    }

    fn possible_returns(&self, stack: &dyn Memory, registers: &Registers, frame: u64, code: &dyn Memory) -> Vec<u64> {
        let below = (frame.saturating_sub(CALLEE_BYTES) / 8..frame / 8).filter_map(|word| stack.word(word * 8));
        let follows_call = |&pc: &u64| {
            let (mut word, before) = ([0; SIZE as usize], pc.wrapping_sub(SIZE));
            code.read(before, &mut word).is_some()
                && decode(&word, before).any(|it| it.operation == Operation::IndirectCall)
        };
        let may_be_code =
            |&pc: &u64| pc >> 16 != 0 && pc >> 56 == 0 && pc.is_multiple_of(SIZE) && stack.word(pc).is_none();
        below.chain(registers.get(LINK)).filter(may_be_code).filter(follows_call).collect()
    }

    /// A helper keeps it at the bottom of its own frame, or at the top if that is large. Until it has made a call it is in
    /// the link register as well, and at its very end in x16 or x17. Other words of its frame may be stale.
    fn return_of_helper(
        &self,
        stack: &dyn Memory,
        registers: &Registers,
        frame: u64,
        is_compiled: IsCompiled,
    ) -> Option<u64> {
        let places = match registers.sp() < frame {
            true => [stack.word(registers.sp()), stack.word(frame.wrapping_sub(16))],
            false => [registers.get(16), registers.get(17)],
        };
        [registers.get(LINK)].into_iter().chain(places).flatten().find(|pc| is_compiled(pc.wrapping_sub(1)))
    }

    fn redirection_bytes(&self) -> u64 {
        FAR_BYTES
    }

    fn starts_with_return(&self, code: &[u8]) -> bool {
        code.starts_with(&RETURN)
    }

    fn ends_with_return(&self, code: &[u8]) -> bool {
        code.ends_with(&RETURN)
    }

    fn first_instruction(&self, code: &[u8]) -> Option<(usize, bool)> {
        let starts = |it: &Instruction| it.word == LOOP_START || it.word & !LOAD_OFFSET == BRIDGE_START;
        let first = decode(code, 0).filter(|it| it.address.is_multiple_of(16)).find(starts)?;
        Some((first.address as usize, first.word == LOOP_START))
    }

    /// Within an operation, jumps lead ahead. One that gives up when memory has run out is skipped by a branch.
    fn end_of_body(&self, code: &[u8], address: u64) -> Option<u64> {
        let mut skipped_to = 0;
        let leaves = |instruction: &Instruction| match instruction.operation {
            Operation::Return(_) => true,
            Operation::IndirectJump(_) => instruction.next() != skipped_to,
            Operation::Jump(target) => target < instruction.address,
            Operation::Branch(target) if target == instruction.next().wrapping_add(FAR_BYTES) => {
                skipped_to = target;
                false
            }
            _ => false,
        };
        decode(code, address).find(leaves).map(|last| last.next())
    }
}
