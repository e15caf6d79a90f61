//! Finds the instructions of a function that run after it has moved the stack pointer by other than a constant.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::decode;

pub fn follows_stack_switch(code: &[u8], start: u64, address: u64) -> bool {
    let mut paths: Vec<u64> = decode(code, start).filter(switches_stack).map(|switch| switch.next_ip()).collect();
    let mut visited = FxHashSet::default();
    while let Some(path) = paths.pop() {
        let rest = path.checked_sub(start).and_then(|offset| code.get(offset as usize..));
        for instruction in decode(rest.unwrap_or_default(), path).take_while(|next| visited.insert(next.ip())) {
            if (instruction.ip()..instruction.next_ip()).contains(&address) {
                return true;
            }
            paths.extend(super::jump_target(&instruction));
            use FlowControl::*;
            if matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return) {
                break;
            }
        }
    }
    false
}

fn switches_stack(instruction: &Instruction) -> bool {
    let names_sp = instruction.op0_kind() == OpKind::Register && instruction.op0_register() == Register::RSP;
    names_sp
        && match instruction.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push => false,
            Mnemonic::Add | Mnemonic::Sub => instruction.try_immediate(1).is_err(),
            _ => true,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_path_through_the_switch_follows_it() {
        let code: [&[u8]; 8] = [
            &[0x49, 0x3b, 0x66, 0x10], // cmp rsp, [r14 + 16]
            &[0x48, 0x83, 0xec, 0x18], // sub rsp, 24
            &[0x74, 0x06],             // je to the last call
            &[0x48, 0x89, 0xdc],       // mov rsp, rbx
            &[0xff, 0xd7],             // call rdi
            &[0xc3],                   // ret
            &[0xff, 0xd7],             // call rdi
            &[0xc3],                   // ret
        ];
        let bytes = code.concat();
        let switched = (0..bytes.len() as u64).filter(|offset| follows_stack_switch(&bytes, 0x1000, 0x1000 + offset));
        assert_eq!(switched.collect::<Vec<_>>(), [13, 14, 15]);
    }
}
