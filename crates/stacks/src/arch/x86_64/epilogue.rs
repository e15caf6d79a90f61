//! Unwinding code that has no table, by following it to its return.
//!
//! Whatever a function has done to its stack, its way out undoes. So we run its instructions from the given one on,
//! on symbols instead of numbers, along any path that reaches a `ret`. The registers there, as formulas of the present
//! ones, are the rule. This needs neither symbols nor the function's start, and copes with hand-written kernels that
//! realign the stack and keep the old pointer in any register or slot.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashSet;
use walk::arch::{CALLEE_SAVED, FRAME_POINTER, SP};

use super::{decode, is_call};
use crate::unwind::{Base, Formula, Rule, Value};

const MAX_INSTRUCTIONS: usize = 50_000;
const MAX_STORES: usize = 64;
const FUNCTION_ALIGNMENT: u64 = 16;
const WORD: i64 = 8;

/// `code_at` gives the bytes from an address on. `starts_function` keeps a path from running on into the next function
/// after a call that never returns.
pub fn rule_from_code<C: AsRef<[u8]>>(
    start: u64,
    code_at: impl Fn(u64) -> Option<C>,
    starts_function: impl Fn(u64) -> bool,
) -> Option<Rule> {
    let mut paths = vec![(start, State::new())];
    let mut visited = FxHashSet::default();
    let mut info = InstructionInfoFactory::new();
    let mut possible_tail_call = None;
    while let Some((address, mut state)) = paths.pop() {
        let Some(code) = code_at(address) else { continue };
        let mut after_call = false;
        for instruction in decode(code.as_ref(), address) {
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

#[derive(Clone)]
struct State {
    /// By DWARF number.
    registers: [Option<Formula>; 16],
    /// Addresses and what this path has stored there, newest last.
    stores: Vec<(Formula, Option<Formula>)>,
    unknowns: u8,
}

impl State {
    fn new() -> Self {
        let registers = std::array::from_fn(|register| Some(Formula::new(Base::Register(register as u8))));
        Self { registers, stores: Vec::new(), unknowns: 0 }
    }

    fn rule_at_return(&self) -> Option<Rule> {
        let known = |formula: Option<Formula>| formula.filter(|formula| !matches!(formula.base(), Base::Unknown(_)));
        let sp = known(self.sp())?;
        let saved = CALLEE_SAVED.map(|register| {
            (register, known(self.registers[usize::from(register)]).map_or(Value::Unknown, Value::Formula))
        });
        Some(Rule {
            frame_end: Value::Formula(sp.plus(WORD)?),
            return_address: Some(Value::Formula(known(self.load(sp))?)),
            saved: saved.to_vec(),
            is_signal_frame: false,
        })
    }

    fn run(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        if is_call(instruction) {
            let scratch = (0..16).filter(|register| *register != SP && !CALLEE_SAVED.contains(register));
            return scratch.for_each(|register| self.set(register, None));
        }
        let first = (instruction.op0_kind() == OpKind::Register).then(|| whole(instruction.op0_register())).flatten();
        let immediate = instruction.try_immediate(1).ok().map(|value| value as i64);
        match (instruction.mnemonic(), first, immediate) {
            (Mnemonic::Push | Mnemonic::Pushfq, ..) => self.push(self.operand(instruction, 0)),
            (Mnemonic::Pop | Mnemonic::Popfq, register, _) => self.pop(register),
            (Mnemonic::Leave, ..) => {
                self.set(SP, self.registers[usize::from(FRAME_POINTER)]);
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
        self.registers[usize::from(SP)]
    }

    /// A stack pointer that we lose track of gets a symbol of its own, so that what is stored there can be found.
    fn set(&mut self, register: u8, mut value: Option<Formula>) {
        if register == SP && value.is_none() {
            self.unknowns = self.unknowns.wrapping_add(1);
            value = Some(Formula::new(Base::Unknown(self.unknowns)));
        }
        self.registers[usize::from(register)] = value;
    }

    fn add(&mut self, register: u8, amount: i64) {
        self.set(register, self.registers[usize::from(register)].and_then(|value| value.plus(amount)));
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

    fn store(&mut self, address: Option<Formula>, value: Option<Formula>) {
        let Some(address) = address else { return };
        self.stores.retain(|&(known, _)| known != address);
        if self.stores.len() < MAX_STORES {
            self.stores.push((address, value));
        }
    }

    fn load(&self, address: Formula) -> Option<Formula> {
        self.stores.iter().find(|&&(known, _)| known == address).map_or_else(|| address.load(), |&(_, value)| value)
    }

    fn address(&self, instruction: &Instruction) -> Option<Formula> {
        let is_plain = instruction.memory_index() == Register::None && instruction.segment_prefix() == Register::None;
        let base = self.registers[usize::from(whole(instruction.memory_base()).filter(|_| is_plain)?)]?;
        base.plus(instruction.memory_displacement64() as i64)
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Option<Formula> {
        match instruction.try_op_kind(index).ok()? {
            OpKind::Register => self.registers[usize::from(whole(instruction.op_register(index))?)],
            OpKind::Memory => self.load(self.address(instruction)?),
            _ => None,
        }
    }
}

/// The DWARF number of a 64-bit general register.
fn whole(register: Register) -> Option<u8> {
    use Register::*;
    let dwarf_order = [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15];
    dwarf_order.iter().position(|&known| known == register).map(|number| number as u8)
}
