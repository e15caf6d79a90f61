//! From words to the little that analysis needs: where control goes, and what happens to the general registers.
//!
//! The encodings are regular enough that an instruction's class tells which registers it may write, so this also
//! holds for extensions that are newer than it. Registers have their [slots](protocol::arch::Registers).

use protocol::arch::{LINK, SP};

use crate::elf::Elf;

pub const SIZE: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u64,
    pub word: u32,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Call(u64),
    IndirectCall,
    Jump(u64),
    Branch(u64),
    IndirectJump(u8),
    Return(u8),
    SystemCall,
    Trap,
    Padding,
    /// It marks a target of indirect calls, or signs the return address. Either begins a function.
    Entry,
    /// `adrp`, the upper part of an address.
    Page {
        to: u8,
        page: u64,
    },
    /// `adr`
    Address {
        to: u8,
        address: u64,
    },
    Constant {
        to: u8,
        value: u64,
    },
    /// `movk`, which replaces 16 bits.
    Insert {
        to: u8,
        shift: u32,
        bits: u64,
    },
    /// A move adds 0.
    Add {
        to: u8,
        from: u8,
        amount: i64,
    },
    AddRegister {
        to: u8,
        from: u8,
        other: u8,
        subtracts: bool,
    },
    Access(Access),
    /// With one bit for each register that it may write.
    Other(u32),
}

/// A load or a store at a fixed distance from a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub is_load: bool,
    pub base: u8,
    pub offset: i64,
    /// What is added to the base afterwards.
    pub step: i64,
    /// The general registers that it moves whole, to or from consecutive words.
    pub words: [Option<u8>; 2],
    /// Those that it loads, in whole or in part.
    pub loaded: u32,
}

pub fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> + '_ {
    words(code, address).map(|(address, word)| Instruction::new(word, address))
}

/// Each with its address. There are none at an address that no instruction can have.
pub fn words(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u32)> + '_ {
    let whole = if address.is_multiple_of(SIZE) { code.as_chunks().0 } else { &[] };
    (0..).zip(whole).map(move |(index, word)| (address.wrapping_add(index * SIZE), u32::from_le_bytes(*word)))
}

pub fn at(elf: &Elf, address: u64) -> Option<Instruction> {
    decode(elf.code_at(address)?, address).next()
}

/// The one that ends with these bytes, at `end`.
pub fn last(code: &[u8], end: u64) -> Option<Instruction> {
    decode(code.last_chunk::<{ SIZE as usize }>()?, end.wrapping_sub(SIZE)).next()
}

impl Instruction {
    pub fn new(word: u32, address: u64) -> Self {
        let fields = Fields(word);
        let operation = match fields.get(25, 4) {
            0b1000 | 0b1001 => fields.with_immediate(address),
            0b1010 | 0b1011 => fields.control(address),
            0b0100 | 0b0110 | 0b1100 | 0b1110 => fields.memory(),
            0b0101 | 0b1101 => fields.with_registers(),
            0b0111 | 0b1111 => fields.floating(),
            0b0010 => fields.scalable(),
            _ if word >> 16 == 0 => Operation::Trap,
            _ => Operation::Other(0),
        };
        Self { address, word, operation }
    }

    pub fn next(&self) -> u64 {
        self.address.wrapping_add(SIZE)
    }

    pub fn is_call(&self) -> bool {
        matches!(self.operation, Operation::Call(_) | Operation::IndirectCall)
    }

    pub fn jump_target(&self) -> Option<u64> {
        match self.operation {
            Operation::Jump(target) | Operation::Branch(target) => Some(target),
            _ => None,
        }
    }

    pub fn falls_through(&self) -> bool {
        use Operation::*;
        !matches!(self.operation, Jump(_) | IndirectJump(_) | Return(_) | Trap)
    }

    /// One bit for each register that may have another value after it.
    pub fn written(&self) -> u32 {
        use Operation::*;
        match self.operation {
            Call(_) | IndirectCall => ((1 << 19) - 1) | 1 << LINK,
            SystemCall => 1,
            Page { to, .. } | Address { to, .. } | Constant { to, .. } | Insert { to, .. } => 1 << to,
            Add { to, .. } | AddRegister { to, .. } => 1 << to,
            Access(access) => access.loaded | u32::from(access.step != 0) << access.base,
            Other(written) => written,
            _ => 0,
        }
    }

    pub fn writes(&self, register: u8) -> bool {
        self.written() >> register & 1 == 1
    }

    /// Whether a field that can name an operand names this register. Other instructions keep other things there.
    pub fn may_read(&self, register: u8) -> bool {
        let names = |position| Fields(self.word).register(position) == register;
        match self.operation {
            Operation::Page { .. } | Operation::Address { .. } | Operation::Constant { .. } => false,
            Operation::Jump(_) | Operation::Padding | Operation::Entry => false,
            Operation::Add { from, .. } => from == register,
            Operation::Access(access) => access.base == register || (!access.is_load && (names(0) || names(10))),
            Operation::Other(0) if self.word >> 12 == HINT => false,
            _ => [0, 5, 10, 16].into_iter().any(names),
        }
    }
}

/// The upper 20 bits of the instructions that do nothing on a processor without their feature.
const HINT: u32 = 0xd5032;

#[derive(Clone, Copy)]
struct Fields(u32);

impl Fields {
    fn get(self, position: u32, len: u32) -> u32 {
        self.0 >> position & ((1 << len) - 1)
    }

    fn has(self, position: u32) -> bool {
        self.get(position, 1) == 1
    }

    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    fn signed(self, position: u32, len: u32) -> i64 {
        ((self.0 << (32 - position - len)) as i32 >> (32 - len)).into()
    }

    /// 31 is the stack pointer in some fields, and a register that is always zero in the others.
    fn register(self, position: u32) -> u8 {
        self.get(position, 5) as u8
    }

    fn general(self, position: u32) -> Option<u8> {
        Some(self.register(position)).filter(|&register| register != SP)
    }

    fn bit_of(self, position: u32) -> u32 {
        self.general(position).map_or(0, |register| 1 << register)
    }

    fn writing_first(self, may_be_sp: bool) -> Operation {
        Operation::Other(if may_be_sp { 1 << self.register(0) } else { self.bit_of(0) })
    }

    fn with_immediate(self, address: u64) -> Operation {
        let (is_wide, sets_flags) = (self.has(31), self.has(29));
        match (self.get(23, 3), self.general(0)) {
            (0b000 | 0b001, Some(to)) => match self.signed(5, 19) << 2 | i64::from(self.get(29, 2)) {
                pages if self.has(31) => {
                    Operation::Page { to, page: (address & !0xfff).wrapping_add_signed(pages << 12) }
                }
                distance => Operation::Address { to, address: address.wrapping_add_signed(distance) },
            },
            (0b010, to) if is_wide && (to.is_some() || !sets_flags) => {
                let amount = i64::from(self.get(10, 12)) << (12 * self.get(22, 1));
                let amount = if self.has(30) { -amount } else { amount };
                Operation::Add { to: self.register(0), from: self.register(5), amount }
            }
            (0b010, _) => self.writing_first(!sets_flags),
            (0b100, _) => self.writing_first(self.get(29, 2) != 0b11),
            (0b101, Some(to)) => {
                let (shift, bits) = (16 * self.get(21, 2), u64::from(self.get(5, 16)));
                match self.get(29, 2) {
                    0b00 if is_wide => Operation::Constant { to, value: !(bits << shift) },
                    0b10 => Operation::Constant { to, value: bits << shift },
                    0b11 => Operation::Insert { to, shift, bits },
                    _ => self.writing_first(false),
                }
            }
            _ => self.writing_first(false),
        }
    }

    fn control(self, address: u64) -> Operation {
        let target = |position, len| address.wrapping_add_signed(self.signed(position, len) << 2);
        match self.0 {
            _ if self.is(0xfc00_0000, 0x1400_0000) => Operation::Jump(target(0, 26)),
            _ if self.is(0xfc00_0000, 0x9400_0000) => Operation::Call(target(0, 26)),
            // b.cond and cbz, then tbz, and the comparisons that branch.
            _ if self.is(0xff00_0000, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) => {
                Operation::Branch(target(5, 19))
            }
            _ if self.is(0x7e00_0000, 0x3600_0000) => Operation::Branch(target(5, 14)),
            _ if self.is(0x7e00_0000, 0x7400_0000) => Operation::Branch(target(5, 9)),
            // The forms that authenticate their target have bit 11 or 24 too.
            _ if self.is(0xfeff_f000, 0xd61f_0000) => Operation::IndirectJump(self.register(5)),
            _ if self.is(0xfeff_f000, 0xd63f_0000) => Operation::IndirectCall,
            _ if self.is(0xffff_f800, 0xd65f_0000) => Operation::Return(self.register(5)),
            _ if self.is(0xffff_f800, 0xd65f_0800) || self.is(0xffc0_001f, 0x5500_001f) => Operation::Return(LINK),
            _ if self.is(0xffe0_001f, 0xd400_0001) => Operation::SystemCall,
            _ if self.is(0xff00_0000, 0xd400_0000) => Operation::Trap,
            0xd503_201f => Operation::Padding,
            // bti c, paciasp and pacibsp
            0xd503_245f | 0xd503_233f | 0xd503_237f => Operation::Entry,
            // mrs
            _ if self.is(0xffe0_0000, 0xd520_0000) => self.writing_first(false),
            _ => Operation::Other(0),
        }
    }

    fn memory(self) -> Operation {
        let (is_vector, base, size) = (self.has(26), self.register(5), self.get(30, 2));
        let general = |position| self.general(position).filter(|_| !is_vector);
        let access = |is_load: bool, amount: i64, mode: u32, is_whole: bool, moved: [Option<u8>; 2]| {
            let (offset, step) = match mode {
                0b01 => (0, amount),
                0b11 => (amount, amount),
                _ => (amount, 0),
            };
            let loaded = moved.iter().flatten().fold(0, |bits, &register| bits | u32::from(is_load) << register);
            let words = if is_whole { moved } else { [None; 2] };
            Operation::Access(Access { is_load, base, offset, step, words, loaded })
        };
        let kind = self.get(22, 2);
        let (is_load, is_prefetch) = (if is_vector { self.has(22) } else { kind != 0 }, size == 3 && kind == 2);
        let single = [general(0).filter(|_| !is_prefetch), None];
        match self.get(28, 2) {
            0b10 => {
                let scale = if is_vector { 2 + size } else { 2 + size / 2 };
                let moved = [general(0), general(10)];
                access(self.has(22), self.signed(15, 7) << scale, self.get(23, 2), size == 2, moved)
            }
            0b11 if self.has(24) => {
                let scale = if is_vector && self.has(23) { 4 } else { size };
                access(is_load, i64::from(self.get(10, 12)) << scale, 0, size == 3, single)
            }
            0b11 if !self.has(21) => access(is_load, self.signed(12, 9), self.get(10, 2), size == 3, single),
            // With an index register.
            0b11 if self.get(10, 2) == 0b10 && (!is_load || single[0].is_none()) => Operation::Other(0),
            0b11 => self.writing_first(false),
            // Several vectors, where the base may move on.
            0b00 if is_vector => Operation::Other(u32::from(self.has(23)) << base),
            // From a literal.
            0b01 if !self.has(24) => Operation::Other(if is_vector || size == 3 { 0 } else { self.bit_of(0) }),
            // The copies and fills of a block move all their operands on.
            0b01 if self.is(0x0020_0c00, 0x0000_0400) => {
                Operation::Other(self.bit_of(0) | self.bit_of(5) | self.bit_of(16))
            }
            0b01 => self.writing_first(false),
            // Exclusive and ordered accesses, and swaps.
            _ => Operation::Other(self.bit_of(0) | self.bit_of(10) | self.bit_of(16)),
        }
    }

    fn with_registers(self) -> Operation {
        let (to, from, subtracts) = (self.register(0), self.register(5), self.has(30));
        match (self.general(0), self.general(5), self.general(16)) {
            (Some(to), _, Some(from)) if self.is(0xffe0_ffe0, 0xaa00_03e0) => Operation::Add { to, from, amount: 0 },
            (Some(_), Some(_), Some(other)) if self.is(0xbfe0_fc00, 0x8b00_0000) => {
                Operation::AddRegister { to, from, other, subtracts }
            }
            // The extending forms are the ones that can name the stack pointer.
            (_, _, Some(other)) if self.is(0xbfe0_7c00, 0x8b20_6000) => {
                Operation::AddRegister { to, from, other, subtracts }
            }
            _ if self.is(0x3fe0_0000, 0x0b20_0000) => self.writing_first(true),
            // Conditional comparisons keep flags in the first field.
            _ if self.is(0x1fe0_0000, 0x1a40_0000) => Operation::Other(0),
            _ => self.writing_first(false),
        }
    }

    /// Only conversions and moves lead from a vector to a general register.
    fn floating(self) -> Operation {
        let is_conversion = self.is(0x5f20_fc00, 0x1e20_0000) || self.is(0x5f20_0000, 0x1e00_0000);
        let is_from_vector = is_conversion && !matches!(self.get(16, 3), 2 | 3 | 7);
        let is_element = self.is(0xbfe0_ec00, 0x0e00_2c00);
        if is_from_vector || is_element { self.writing_first(false) } else { Operation::Other(0) }
    }

    fn scalable(self) -> Operation {
        // addvl and addpl; then rdvl, the counts of elements and of predicates, and the last element.
        const TO_GENERAL: [(u32, u32); 6] = [
            (0xffa0_f000, 0x04a0_5000),
            (0xff20_e000, 0x0420_e000),
            (0xff38_c000, 0x2520_8000),
            (0xff38_f800, 0x2528_8800),
            (0xff3e_e000, 0x0520_a000),
            (0xff3e_e000, 0x0530_a000),
        ];
        match () {
            _ if self.is(0xffa0_f000, 0x0420_5000) => self.writing_first(true),
            _ if TO_GENERAL.iter().any(|&(mask, value)| self.is(mask, value)) => self.writing_first(false),
            _ => Operation::Other(0),
        }
    }
}

/// The registers whose values are known numbers, as instructions are followed one by one.
#[derive(Clone, Copy, Default)]
pub struct Constants([Option<u64>; 32]);

impl Constants {
    pub fn get(&self, register: u8) -> Option<u64> {
        self.0[usize::from(register)]
    }

    /// The target, the source and the amount, if the instruction adds a known number to a register.
    pub fn addition(&self, instruction: &Instruction) -> Option<(u8, u8, i64)> {
        match instruction.operation {
            Operation::Add { to, from, amount } => Some((to, from, amount)),
            Operation::AddRegister { to, from, other, subtracts } => {
                let amount = self.get(other)? as i64;
                Some((to, from, if subtracts { amount.wrapping_neg() } else { amount }))
            }
            _ => None,
        }
    }

    pub fn follow(&mut self, instruction: &Instruction) {
        let result = match instruction.operation {
            Operation::Page { to, page: value } | Operation::Address { to, address: value } => Some((to, value)),
            Operation::Constant { to, value } => Some((to, value)),
            Operation::Insert { to, shift, bits } => {
                self.get(to).map(|old| (to, old & !(0xffff << shift) | bits << shift))
            }
            _ => self
                .addition(instruction)
                .and_then(|(to, from, amount)| Some((to, self.get(from)?.wrapping_add_signed(amount)))),
        };
        registers_in(instruction.written()).for_each(|register| self.0[usize::from(register)] = None);
        result.into_iter().for_each(|(register, value)| self.0[usize::from(register)] = Some(value));
    }
}

pub fn registers_in(mut bits: u32) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as u8)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

#[cfg(test)]
#[path = "decoder_tests.rs"]
mod tests;
