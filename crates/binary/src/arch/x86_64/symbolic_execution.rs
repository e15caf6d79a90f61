//! Unwinding code that has no call frame information, by [symbolic execution](crate::arch::symbolic_state) up to its
//! return.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use protocol::arch::{FRAME_POINTER, SP, x86_64};
use rustc_hash::FxHashSet;

use super::{decode, is_call};
use crate::arch::CodeAt;
use crate::arch::symbolic_state::{MAX_INSTRUCTIONS, State};
use crate::rule::{Formula, Rule};

const FUNCTION_ALIGNMENT: u64 = 16;
const WORD: i64 = 8;

pub fn rule_from_code(start: u64, code_at: CodeAt, starts_function: &dyn Fn(u64) -> bool) -> Option<Rule> {
    let mut paths = vec![(start, State::new())];
    let mut visited = FxHashSet::default();
    let mut info = InstructionInfoFactory::new();
    let mut possible_tail_call = None;
    while let Some((address, mut state)) = paths.pop() {
        let Some(code) = code_at(address) else { continue };
        let mut after_call = false;
        for instruction in decode(&code, address) {
            let ran_on =
                after_call && (instruction.mnemonic() == Mnemonic::Endbr64 || starts_function(instruction.ip()));
            // Without symbols or tables, only the look of the code tells that another function may start here.
            let may_start =
                instruction.ip().is_multiple_of(FUNCTION_ALIGNMENT) || instruction.mnemonic() == Mnemonic::Push;
            if after_call && may_start && !ran_on && instruction.mnemonic() != Mnemonic::Nop {
                paths.insert(0, (instruction.ip(), state));
                break;
            }
            if ran_on || visited.len() >= MAX_INSTRUCTIONS || !visited.insert(instruction.ip()) {
                break;
            }
            after_call = is_call(&instruction) || (after_call && instruction.mnemonic() == Mnemonic::Nop);
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {
                    state.run(&instruction, &mut info);
                    continue;
                }
                // The way out tends to lie ahead, so jumps forward are taken first and jumps back last.
                FlowControl::ConditionalBranch if target <= instruction.ip() => {
                    paths.push((target, state.clone()));
                    continue;
                }
                FlowControl::ConditionalBranch => {
                    paths.extend([(instruction.next_ip(), state.clone()), (target, state)])
                }
                FlowControl::UnconditionalBranch => paths.push((target, state)),
                FlowControl::IndirectBranch if instruction.memory_base() != Register::RIP => {
                    possible_tail_call = possible_tail_call.or_else(|| state.rule_at_return());
                }
                FlowControl::Return | FlowControl::IndirectBranch => {
                    if let Some(rule) = state.rule_at_return() {
                        return Some(rule);
                    }
                }
                _ => {}
            }
            break;
        }
    }
    possible_tail_call
}

impl State {
    fn rule_at_return(&self) -> Option<Rule> {
        self.rule(self.load(self.sp()?), WORD)
    }

    fn run(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        if is_call(instruction) {
            return self.call();
        }
        let first = (instruction.op0_kind() == OpKind::Register).then(|| whole(instruction.op0_register())).flatten();
        let immediate = instruction.try_immediate(1).ok().map(|value| value as i64);
        match (instruction.mnemonic(), first, immediate) {
            (Mnemonic::Push | Mnemonic::Pushfq, ..) => self.push(self.operand(instruction, 0)),
            (Mnemonic::Pop | Mnemonic::Popfq, register, _) => self.pop(register),
            (Mnemonic::Leave, ..) => {
                self.set(SP, self.get(FRAME_POINTER));
                self.pop(Some(FRAME_POINTER));
            }
            (Mnemonic::Mov, Some(register), _) => self.set(register, self.operand(instruction, 1)),
            (Mnemonic::Mov, None, _) if instruction.op0_kind() == OpKind::Memory => {
                self.store(self.address(instruction), self.operand(instruction, 1));
            }
            (Mnemonic::Lea, Some(register), _) => self.set(register, self.address(instruction)),
            (Mnemonic::Add, Some(register), Some(amount)) => self.add(register, amount),
            (Mnemonic::Sub, Some(register), Some(amount)) => self.add(register, amount.wrapping_neg()),
            _ => {
                let reads = [OpAccess::None, OpAccess::Read, OpAccess::CondRead, OpAccess::NoMemAccess];
                let written =
                    info.info(instruction).used_registers().iter().filter(|used| !reads.contains(&used.access()));
                written.filter_map(|used| whole(used.register().full_register())).for_each(|r| self.set(r, None));
            }
        }
    }

    fn sp(&self) -> Option<Formula> {
        self.get(SP)
    }

    fn push(&mut self, value: Option<Formula>) {
        self.add(SP, -WORD);
        self.store(self.sp(), value);
    }

    fn pop(&mut self, register: Option<u8>) {
        let value = self.sp().and_then(|sp| self.load(sp));
        self.add(SP, WORD);
        if let Some(register) = register {
            self.set(register, value);
        }
    }

    fn address(&self, instruction: &Instruction) -> Option<Formula> {
        let is_plain = instruction.memory_index() == Register::None && instruction.segment_prefix() == Register::None;
        let base = self.get(whole(instruction.memory_base()).filter(|_| is_plain)?)?;
        base.plus(instruction.memory_displacement64() as i64)
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Option<Formula> {
        match instruction.try_op_kind(index).ok()? {
            OpKind::Register => self.get(whole(instruction.op_register(index))?),
            OpKind::Memory => self.load(self.address(instruction)?),
            _ => None,
        }
    }
}

/// The slot of a 64-bit general register.
fn whole(register: Register) -> Option<u8> {
    use Register::*;
    let dwarf_order = [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15];
    dwarf_order.iter().position(|&known| known == register).map(|number| x86_64::SLOTS[number])
}
