//! PyPy's compiled code: its native frame, which is the same for every trace, and how a trace begins and ends.

use iced_x86::{FlowControl, Instruction};
use walk::Memory;
use walk::arch::{PC, Registers, SP};

/// From the frame's stack pointer to its return address.
const FRAME_BYTES: u64 = 184;
/// The small routines that traces share, such as the slow path of an allocation, use no more stack than this. A frame
/// of a trace uses more.
pub const HELPER_BYTES: u64 = FRAME_BYTES - 8;
/// Where the caller's rbp, rbx and r12 to r15 are kept.
const SAVED_REGISTERS: [(u8, u64); 6] = [(6, 96), (3, 104), (12, 112), (13, 120), (14, 128), (15, 136)];
pub const RETURN_INSTRUCTION: u8 = 0xc3;

/// `sub rsp, ...` starts a loop, and `cmp [rbp + ...], ...` a bridge.
const LOOP_START: [u8; 3] = [0x48, 0x81, 0xec];
const BRIDGE_START: [u8; 3] = [0x48, 0x81, 0x7d];

pub fn caller_of_frame(stack: &impl Memory, frame: u64) -> Option<Registers> {
    let mut caller = Registers::default();
    caller.set(SP, Some(frame.checked_add(FRAME_BYTES + 8)?));
    caller.set(PC, Some(stack.word(frame + FRAME_BYTES)?));
    SAVED_REGISTERS.iter().for_each(|&(register, offset)| caller.set(register, stack.word(frame + offset)));
    Some(caller)
}

/// Of a trace that has no frame yet, or none any more.
pub fn caller_at_entry(stack: &impl Memory, registers: &Registers) -> Registers {
    let mut caller = *registers;
    caller.set(PC, stack.word(registers.sp()));
    caller.set(SP, registers.sp().checked_add(8));
    caller
}

/// Where the latest call that a frame has made returns to.
pub fn latest_return(stack: &impl Memory, frame: u64) -> Option<u64> {
    stack.word(frame.checked_sub(8)?)
}

/// The offset of a trace's first instruction, which follows its table of constants, and whether it is called there.
pub fn first_instruction(code: &[u8]) -> Option<(usize, bool)> {
    let word = code.chunks(8).position(|word| word.starts_with(&LOOP_START) || word.starts_with(&BRIDGE_START))?;
    Some((8 * word, code[8 * word..].starts_with(&LOOP_START)))
}

/// Where the stubs start: after the first instruction that leaves for good. Within an operation, jumps are short.
pub fn end_of_body(code: &[u8], address: u64) -> Option<u64> {
    let leaves = |instruction: &Instruction| match instruction.flow_control() {
        FlowControl::Return | FlowControl::IndirectBranch => true,
        FlowControl::UnconditionalBranch => {
            !instruction.is_jmp_short() || instruction.near_branch_target() < instruction.ip()
        }
        _ => false,
    };
    super::decode(code, address).find(leaves).map(|last| last.next_ip())
}
