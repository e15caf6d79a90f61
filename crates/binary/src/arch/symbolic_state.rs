//! What symbolic execution knows on one path: each register, as a formula of the registers where the path began.
//!
//! Whatever a function has done to its stack, its epilogue undoes. So we execute its instructions from the given one on,
//! along any path that reaches a return. The registers there are the rule. This needs neither symbols nor the function's
//! start, and copes with hand-written kernels that realign the stack and keep the old pointer in any register or slot.

use protocol::arch::{CALLEE_SAVED, PC, SP};

use crate::rule::{Base, Formula, Rule, Value};

pub const MAX_INSTRUCTIONS: usize = 50_000;
const MAX_STORES: usize = 64;

#[derive(Clone)]
pub struct State {
    registers: [Option<Formula>; PC as usize],
    /// Addresses and what this path has stored there, newest last.
    stores: Vec<(Formula, Option<Formula>)>,
    unknowns: u8,
}

impl State {
    pub fn new() -> Self {
        let registers = std::array::from_fn(|register| Some(Formula::new(Base::Register(register as u8))));
        Self { registers, stores: Vec::new(), unknowns: 0 }
    }

    /// For a return that goes to `address`, and takes `popped` bytes off the stack.
    pub fn rule(&self, address: Option<Formula>, popped: i64) -> Option<Rule> {
        let known = |formula: Option<Formula>| formula.filter(|formula| !matches!(formula.base(), Base::Unknown(_)));
        let has_changed = |&register: &u8| self.get(register) != Some(Formula::new(Base::Register(register)));
        let saved = |register| (register, known(self.get(register)).map_or(Value::Unknown, Value::Formula));
        Some(Rule {
            cfa: Value::Formula(known(self.get(SP))?.plus(popped)?),
            return_address: Some(Value::Formula(known(address)?)),
            saved: CALLEE_SAVED.into_iter().filter(has_changed).map(saved).collect(),
            is_signal_frame: false,
        })
    }

    pub fn get(&self, register: u8) -> Option<Formula> {
        self.registers[usize::from(register)]
    }

    /// A stack pointer that we lose track of gets a symbol of its own, so that what is stored there can be found.
    pub fn set(&mut self, register: u8, mut value: Option<Formula>) {
        if register == SP && value.is_none() {
            self.unknowns = self.unknowns.wrapping_add(1);
            value = Some(Formula::new(Base::Unknown(self.unknowns)));
        }
        self.registers[usize::from(register)] = value;
    }

    pub fn add(&mut self, register: u8, amount: i64) {
        self.set(register, self.get(register).and_then(|value| value.plus(amount)));
    }

    /// Forgets the registers that a callee need not preserve.
    pub fn call(&mut self) {
        (0..SP).filter(|register| !CALLEE_SAVED.contains(register)).for_each(|register| self.set(register, None));
    }

    pub fn store(&mut self, address: Option<Formula>, value: Option<Formula>) {
        let Some(address) = address else { return };
        self.stores.retain(|&(known, _)| known != address);
        if self.stores.len() < MAX_STORES {
            self.stores.push((address, value));
        }
    }

    pub fn load(&self, address: Formula) -> Option<Formula> {
        self.stores.iter().find(|&&(known, _)| known == address).map_or_else(|| address.load(), |&(_, value)| value)
    }
}
