//! Runs a line program, keeping only addresses, files and lines.
//!
//! With LTO one unit has the lines of a whole library. gimli's machine takes several times as long over them, and cannot
//! start again in the middle.

use gimli::{LineProgramHeader, Reader as _};

use super::Reader;

/// Linkers move the code that they have discarded to this address or above.
const TOMBSTONE: u64 = u64::MAX - 1;

pub struct LineProgram {
    bytes: &'static [u8],
    first_special: u8,
    operand_counts: &'static [u8],
    instruction_bytes: u64,
    /// What each special opcode adds to the address and to the line.
    special_steps: Box<[(u16, i16); 256]>,
}

/// The registers, and where the program goes on.
#[derive(Clone, Copy)]
pub struct State {
    position: usize,
    pub address: u64,
    pub file: u32,
    pub line: u32,
}

impl State {
    pub const START: Self = Self { position: 0, address: 0, file: 1, line: 1 };
}

pub enum Event {
    Row,
    /// The address is the one after the last instruction.
    EndOfSequence,
}

impl LineProgram {
    pub fn new(header: &LineProgramHeader<Reader>) -> Self {
        let (first_special, range) = (header.opcode_base().max(1), header.line_range().max(1));
        let instruction_bytes = u16::from(header.minimum_instruction_length());
        let step = |opcode: usize| {
            let special = (opcode as u8).saturating_sub(first_special);
            (u16::from(special / range) * instruction_bytes, i16::from(header.line_base()) + i16::from(special % range))
        };
        Self {
            bytes: header.raw_program_buf().slice(),
            first_special,
            operand_counts: header.standard_opcode_lengths().slice(),
            instruction_bytes: instruction_bytes.into(),
            special_steps: Box::new(std::array::from_fn(step)),
        }
    }

    /// Runs from `state` until `visit` gives false. Damage ends the program where it is met.
    #[inline(always)]
    pub fn run(&self, mut state: State, mut visit: impl FnMut(Event, State) -> bool) -> Option<()> {
        let mut rest = self.bytes.get(state.position..)?;
        let mut is_discarded = false;
        loop {
            let opcode = *rest.split_off_first()?;
            let mut advance = |bytes: u64| state.address = state.address.wrapping_add(bytes);
            let mut is_row = false;
            match gimli::DwLns(opcode) {
                _ if opcode >= self.first_special => {
                    let (bytes, lines) = self.special_steps[usize::from(opcode)];
                    advance(bytes.into());
                    (state.line, is_row) = (state.line.wrapping_add_signed(lines.into()), true);
                }
                gimli::DW_LNS_copy => is_row = true,
                gimli::DW_LNS_advance_pc => advance(unsigned(&mut rest)?.wrapping_mul(self.instruction_bytes)),
                gimli::DW_LNS_advance_line => state.line = state.line.wrapping_add(signed(&mut rest)? as u32),
                gimli::DW_LNS_set_file => state.file = unsigned(&mut rest)? as u32,
                gimli::DW_LNS_set_column => _ = unsigned(&mut rest)?,
                gimli::DW_LNS_negate_stmt => {}
                gimli::DW_LNS_const_add_pc => advance(self.special_steps[255].0.into()),
                gimli::DW_LNS_fixed_advance_pc => advance(little_endian(rest.split_off(..2)?)?),
                gimli::DwLns(0) => {
                    let len = unsigned(&mut rest)? as usize;
                    let (&extended, operand) = rest.split_off(..len)?.split_first()?;
                    if extended == gimli::DW_LNE_set_address.0 {
                        let address = little_endian(operand)?;
                        is_discarded = address < state.address || address >= TOMBSTONE;
                        state.address = if is_discarded { state.address } else { address };
                    } else if extended == gimli::DW_LNE_end_sequence.0 {
                        visit(Event::EndOfSequence, state).then_some(())?;
                        (state, is_discarded) = (State::START, false);
                    }
                }
                _ => {
                    for _ in 0..*self.operand_counts.get(usize::from(opcode) - 1)? {
                        unsigned(&mut rest)?;
                    }
                }
            }
            if is_row && !is_discarded {
                visit(Event::Row, State { position: self.bytes.len() - rest.len(), ..state }).then_some(())?;
            }
        }
    }
}

#[inline(always)]
fn unsigned(rest: &mut &[u8]) -> Option<u64> {
    match **rest {
        [byte @ ..0x80, ..] => rest.split_off_first().map(|_| byte.into()),
        _ => with_reader(rest, |reader| reader.read_uleb128()),
    }
}

#[inline(always)]
fn signed(rest: &mut &[u8]) -> Option<i64> {
    match **rest {
        [byte @ ..0x80, ..] => rest.split_off_first().map(|_| i64::from(byte) << 57 >> 57),
        [low, high @ ..0x80, ..] => {
            rest.split_off(..2).map(|_| (i64::from(high) << 7 | i64::from(low & 0x7f)) << 50 >> 50)
        }
        _ => with_reader(rest, |reader| reader.read_sleb128()),
    }
}

#[inline(always)]
fn with_reader<T>(
    rest: &mut &[u8],
    read: impl FnOnce(&mut gimli::EndianSlice<gimli::LittleEndian>) -> gimli::Result<T>,
) -> Option<T> {
    let mut reader = gimli::EndianSlice::new(rest, gimli::LittleEndian);
    let value = read(&mut reader).ok()?;
    *rest = reader.slice();
    Some(value)
}

fn little_endian(bytes: &[u8]) -> Option<u64> {
    let mut word = [0; 8];
    word.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(u64::from_le_bytes(word))
}
