//! How to get from one frame's registers to its caller's.

use gimli::{EndianSlice, EvaluationResult, LittleEndian};
use protocol::arch::{Cpu, PC, Registers, SP};
use walk::Memory;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    /// The canonical frame address: the caller's stack pointer.
    pub cfa: Value,
    /// Missing in a thread's first frame.
    pub return_address: Option<Value>,
    /// Callee-saved registers that are not listed have kept their values.
    pub saved: Vec<(u8, Value)>,
    /// The caller was interrupted, so its address is that of an instruction and not a return address.
    pub is_signal_frame: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Unknown,
    /// The function has switched stacks, and the value lies on the one that it left.
    OtherStack,
    Formula(Formula),
    /// A DWARF expression, which gives the value or, with `load`, its address.
    Expression {
        bytes: &'static [u8],
        load: bool,
        /// Whose numbers for the registers it uses.
        cpu: Cpu,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Register(u8),
    Cfa,
    /// Stands for a value that symbolic execution has lost track of.
    Unknown(u8),
}

/// `base + offsets[0]`, and then for each load, the word at that address plus the next offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    base: Base,
    loads: u8,
    offsets: [i32; 3],
}

impl Formula {
    pub fn new(base: Base) -> Self {
        Self { base, loads: 0, offsets: [0; 3] }
    }

    pub fn base(self) -> Base {
        self.base
    }

    pub fn plus(mut self, amount: i64) -> Option<Self> {
        let offset = &mut self.offsets[usize::from(self.loads)];
        *offset = i64::from(*offset).checked_add(amount)?.try_into().ok()?;
        Some(self)
    }

    /// Whether it reads memory.
    pub fn is_loaded(self) -> bool {
        self.loads > 0
    }

    /// The same in other terms, given a formula for the CFA that reads no memory.
    pub fn with_cfa(self, cfa: Self) -> Option<Self> {
        if self.base != Base::Cfa {
            return Some(self);
        }
        let [first, second, third] = self.offsets;
        let offsets = [first.checked_add(cfa.offsets[0])?, second, third];
        (!cfa.is_loaded()).then_some(Self { base: cfa.base, offsets, ..self })
    }

    pub fn load(self) -> Option<Self> {
        (usize::from(self.loads) + 1 < self.offsets.len()).then_some(Self { loads: self.loads + 1, ..self })
    }
}

/// Why a value could not be computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    Register,
    Memory,
    OtherStack,
}

impl Rule {
    /// The caller's registers; or nothing, in a thread's first frame.
    pub fn apply(&self, registers: &Registers, stack: &impl Memory) -> Result<Option<Registers>, Lack> {
        let Some(return_address) = self.return_address else { return Ok(None) };
        let cfa = self.cfa.evaluate(registers, None, stack)?;
        let mut caller = self.restore(registers, cfa, stack);
        caller.set(PC, Some(return_address.evaluate(registers, Some(cfa), stack)?));
        Ok(Some(caller))
    }

    /// The caller's registers, except its program counter, given the CFA.
    pub fn restore(&self, registers: &Registers, cfa: u64, stack: &impl Memory) -> Registers {
        let mut caller = *registers;
        caller.forget_scratch();
        for &(register, value) in &self.saved {
            caller.set(register, value.evaluate(registers, Some(cfa), stack).ok());
        }
        caller.set(SP, Some(cfa));
        caller
    }
}

impl Value {
    pub fn evaluate(&self, registers: &Registers, cfa: Option<u64>, stack: &impl Memory) -> Result<u64, Lack> {
        match *self {
            Self::Unknown => Err(Lack::Register),
            Self::OtherStack => Err(Lack::OtherStack),
            Self::Formula(Formula { base, loads, offsets }) => {
                let base = match base {
                    Base::Register(register) => registers.get(register),
                    Base::Cfa => cfa,
                    Base::Unknown(_) => None,
                };
                let first = base.ok_or(Lack::Register)?.wrapping_add_signed(offsets[0].into());
                offsets[1..=usize::from(loads)].iter().try_fold(first, |address, &offset| {
                    stack.word(address).map(|word| word.wrapping_add_signed(offset.into())).ok_or(Lack::Memory)
                })
            }
            Self::Expression { bytes, load, cpu } => {
                let result = run_expression(bytes, cpu, registers, cfa, stack)?;
                if load { stack.word(result).ok_or(Lack::Memory) } else { Ok(result) }
            }
        }
    }
}

fn run_expression(
    bytes: &[u8],
    cpu: Cpu,
    registers: &Registers,
    cfa: Option<u64>,
    stack: &impl Memory,
) -> Result<u64, Lack> {
    const MAX_STEPS: u32 = 1000;
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Expression(EndianSlice::new(bytes, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_STEPS);
    cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
    let mut result = evaluation.evaluate();
    loop {
        result = match result.map_err(|_| Lack::Register)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = cpu.slot(register.0).and_then(|register| registers.get(register));
                evaluation.resume_with_register(gimli::Value::Generic(value.ok_or(Lack::Register)?))
            }
            EvaluationResult::RequiresMemory { address, size, .. } => {
                let mut word = [0; 8];
                stack.read(address, &mut word[..usize::from(size.min(8))]).ok_or(Lack::Memory)?;
                evaluation.resume_with_memory(gimli::Value::Generic(u64::from_le_bytes(word)))
            }
            _ => return Err(Lack::Register),
        };
    }
    evaluation.value_result().and_then(|value| value.to_u64(!0).ok()).ok_or(Lack::Register)
}
