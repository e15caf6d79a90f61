//! Rules from `.eh_frame`.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice, LittleEndian, ParsedEhFrameHdr,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};
use walk::arch::{PC, REGISTER_COUNT, SP};

use super::{Base, Formula, Rule, Value};

type Bytes = EndianSlice<'static, LittleEndian>;
type Entry = gimli::FrameDescriptionEntry<Bytes>;

pub struct UnwindTables {
    section: EhFrame<Bytes>,
    bases: BaseAddresses,
    index: Index,
}

enum Index {
    /// The linker's `.eh_frame_hdr`.
    Linked(ParsedEhFrameHdr<Bytes>),
    /// Start addresses and their entries, ascending.
    Scanned(Vec<(u64, EhFrameOffset)>),
}

impl UnwindTables {
    /// `bytes_at` gives a file's bytes from an address on.
    pub fn from_header(address: u64, bytes_at: impl Fn(u64) -> Option<&'static [u8]>) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(address);
        let header = EhFrameHdr::new(bytes_at(address)?, LittleEndian).parse(&bases, 8).ok()?;
        let section_address = header.eh_frame_ptr().direct().ok()?;
        if header.table().is_none() {
            return Some(Self::from_section(section_address, bytes_at(section_address)?));
        }
        let section = EhFrame::new(bytes_at(section_address)?, LittleEndian);
        Some(Self { section, bases: bases.set_eh_frame(section_address), index: Index::Linked(header) })
    }

    pub fn from_section(address: u64, bytes: &'static [u8]) -> Self {
        let (section, bases) = (EhFrame::new(bytes, LittleEndian), BaseAddresses::default().set_eh_frame(address));
        let mut starts = Vec::new();
        let mut entries = section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
            {
                starts.push((entry.initial_address(), EhFrameOffset(entry.offset())));
            }
        }
        starts.sort_unstable_by_key(|&(start, _)| start);
        Self { section, bases, index: Index::Scanned(starts) }
    }

    /// The function that starts last at or before `address`. It may have ended before it.
    pub fn function_before(&self, address: u64) -> Option<Range<u64>> {
        self.entry_before(address).map(|entry| entry.initial_address()..entry.end_address())
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let entry = self.entry_before(address).filter(|entry| entry.contains(address))?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&self.section, &self.bases, &mut context, address).ok()?;
        let frame_end = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => formula(register_base(register).plus(offset)),
            CfaRule::Expression(expression) => self.expression(expression, false),
        };
        let return_column = entry.cie().return_address_register();
        let is_saved = |register: gimli::Register| {
            usize::from(register.0) < REGISTER_COUNT && ![SP.into(), PC.into(), return_column.0].contains(&register.0)
        };
        let saved = row.registers().filter(|(register, _)| is_saved(*register));
        let return_rule = row.register(return_column).filter(|rule| *rule != RegisterRule::Undefined);
        Some(Rule {
            frame_end,
            return_address: return_rule.map(|rule| self.value(return_column, &rule)),
            saved: saved.map(|(register, rule)| (register.0 as u8, self.value(*register, rule))).collect(),
            is_signal_frame: entry.is_signal_trampoline(),
        })
    }

    fn entry_before(&self, address: u64) -> Option<Entry> {
        let offset = match &self.index {
            Index::Linked(header) => {
                let table = header.table()?;
                let pointer = table.lookup(address, &self.bases).ok()?.direct().ok()?;
                EhFrameOffset(pointer.checked_sub(header.eh_frame_ptr().direct().ok()?)? as usize)
            }
            Index::Scanned(starts) => starts[..starts.partition_point(|&(start, _)| start <= address)].last()?.1,
        };
        let entry = self.section.fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset).ok()?;
        (entry.initial_address() <= address).then_some(entry)
    }

    fn value(&self, register: gimli::Register, rule: &RegisterRule<usize>) -> Value {
        let frame_end = Formula::new(Base::FrameEnd);
        match *rule {
            RegisterRule::SameValue => Value::Formula(register_base(register)),
            RegisterRule::Register(other) => Value::Formula(register_base(other)),
            RegisterRule::Offset(offset) => formula(frame_end.plus(offset).and_then(Formula::load)),
            RegisterRule::ValOffset(offset) => formula(frame_end.plus(offset)),
            RegisterRule::Expression(expression) => self.expression(expression, true),
            RegisterRule::ValExpression(expression) => self.expression(expression, false),
            _ => Value::Unknown,
        }
    }

    fn expression(&self, expression: UnwindExpression<usize>, load: bool) -> Value {
        expression.get(&self.section).map_or(Value::Unknown, |found| Value::Expression { bytes: found.0.slice(), load })
    }
}

fn register_base(register: gimli::Register) -> Formula {
    Formula::new(Base::Register(register.0.try_into().unwrap_or(u8::MAX)))
}

fn formula(formula: Option<Formula>) -> Value {
    formula.map_or(Value::Unknown, Value::Formula)
}
