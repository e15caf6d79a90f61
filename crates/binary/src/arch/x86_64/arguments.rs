//! Which of its arguments a function uses.

use iced_x86::{FlowControl, InstructionInfoFactory, OpAccess, Register};

use super::decode;

const MAX_INSTRUCTIONS: usize = 256;

pub fn reads_first_argument(code: &[u8], address: u64) -> bool {
    let mut factory = InstructionInfoFactory::new();
    for instruction in decode(code, address).take(MAX_INSTRUCTIONS) {
        let used = factory.info(&instruction).used_registers().iter();
        let mut accesses = used.filter(|used| used.register().full_register() == Register::RDI).peekable();
        if accesses.peek().is_some() {
            return accesses.any(|used| used.access() != OpAccess::Write);
        } else if !matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch) {
            break;
        }
    }
    true
}
