//! Rules from `.eh_frame`, and from `.debug_frame` for the code that the first does not cover.
//!
//! Go writes only the second, as does a C compiler with `-g -fno-asynchronous-unwind-tables`. It is not loaded, so it may
//! be compressed or lie in a separate debug file.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, ParsedEhFrameHdr,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Vendor,
};
use object::LittleEndian as LE;
use object::read::elf::{ProgramHeader, SectionHeader};
use protocol::arch::{Cpu, PC, SP};

use super::{Base, Formula, Rule, Value};
use crate::elf::Elf;

type Bytes = EndianSlice<'static, LittleEndian>;
type Fde = gimli::FrameDescriptionEntry<Bytes>;

/// It adds the instruction that says whether the return address is signed, to which no other processor of ours gives a meaning.
const VENDOR: Vendor = Vendor::AArch64;

pub struct UnwindTables {
    eh_frame: Option<Table<EhFrame<Bytes>>>,
    debug_frame: Option<Table<DebugFrame<Bytes>>>,
}

impl UnwindTables {
    /// Nothing if there is neither table. `debug_frame` is the decompressed section.
    pub fn read(elf: &Elf, debug_frame: Option<&'static [u8]>) -> Option<Self> {
        let eh_frame = Table::by_header(elf).or_else(|| Table::by_section(elf));
        let debug_frame = debug_frame.map(|bytes| Table::of_debug_frame(bytes, elf.cpu));
        (eh_frame.is_some() || debug_frame.is_some()).then_some(Self { eh_frame, debug_frame })
    }

    /// The function that holds `address`, or else the last one that ends before it.
    pub fn function_before(&self, address: u64) -> Option<Range<u64>> {
        let loaded = self.eh_frame.as_ref().and_then(|table| table.function_before(address));
        if loaded.as_ref().is_some_and(|extent| extent.contains(&address)) {
            return loaded;
        }
        let debug = self.debug_frame.as_ref().and_then(|table| table.function_before(address));
        loaded.into_iter().chain(debug).max_by_key(|extent| extent.end)
    }

    pub fn is_in_eh_frame(&self, address: u64) -> bool {
        self.eh_frame.as_ref().and_then(|table| table.fde_before(address)).is_some_and(|fde| fde.contains(address))
    }

    /// The extent of every function, in no particular order.
    pub fn functions(&self) -> impl Iterator<Item = Range<u64>> {
        let loaded = self.eh_frame.iter().flat_map(|table| table.fdes());
        loaded.chain(self.debug_frame.iter().flat_map(|table| table.fdes())).map(|fde| extent(&fde))
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let loaded = self.eh_frame.as_ref().and_then(|table| table.rule(address));
        loaded.or_else(|| self.debug_frame.as_ref()?.rule(address))
    }
}

/// One section of frame description entries (FDEs).
struct Table<S> {
    section: S,
    cpu: Cpu,
    bases: BaseAddresses,
    /// An FDE that starts below this address is left over from code that the linker has discarded.
    lowest_start: u64,
    index: Index,
}

enum Index {
    /// The linker's `.eh_frame_hdr`.
    Linked(ParsedEhFrameHdr<Bytes>),
    /// Start addresses and the offsets of their FDEs, ascending.
    Scanned(Vec<(u64, usize)>),
}

impl Table<EhFrame<Bytes>> {
    /// Through the program headers, which an image that was copied from memory has too.
    fn by_header(elf: &Elf) -> Option<Self> {
        let address = elf.segments(object::elf::PT_GNU_EH_FRAME).next()?.p_vaddr(LE);
        let bases = BaseAddresses::default().set_eh_frame_hdr(address);
        let header = EhFrameHdr::new(elf.bytes_at(address)?, LittleEndian).parse(&bases, 8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let (section, bases) = (eh_frame(elf.bytes_at(start)?), bases.set_eh_frame(start));
        Some(match header.table() {
            Some(_) => Self { section, cpu: elf.cpu, bases, lowest_start: 0, index: Index::Linked(header) },
            None => Self::scan(section, elf.cpu, bases, 0),
        })
    }

    fn by_section(elf: &Elf) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame(elf.section(".eh_frame")?.sh_addr(LE));
        Some(Self::scan(eh_frame(elf.section_bytes(".eh_frame")?), elf.cpu, bases, 0))
    }
}

impl Table<DebugFrame<Bytes>> {
    fn of_debug_frame(bytes: &'static [u8], cpu: Cpu) -> Self {
        let mut section = DebugFrame::new(bytes, LittleEndian);
        section.set_vendor(VENDOR);
        // The linker leaves the debug information of discarded code in place, at address 0 or 1.
        Self::scan(section, cpu, BaseAddresses::default(), 2)
    }
}

impl<S: UnwindSection<Bytes>> Table<S> {
    fn scan(section: S, cpu: Cpu, bases: BaseAddresses, lowest_start: u64) -> Self {
        let table = Self { section, cpu, bases, lowest_start, index: Index::Scanned(Vec::new()) };
        let mut starts: Vec<_> = table.fdes().map(|fde| (fde.initial_address(), fde.offset())).collect();
        starts.sort_unstable();
        Self { index: Index::Scanned(starts), ..table }
    }

    /// Those that describe some code. Damage ends the list where it is met.
    fn fdes(&self) -> impl Iterator<Item = Fde> {
        let mut entries = self.section.entries(&self.bases);
        let parsed = std::iter::from_fn(move || entries.next().ok()?).filter_map(|entry| match entry {
            CieOrFde::Fde(partial) => partial.parse(S::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        });
        parsed.filter(|fde| fde.initial_address() >= self.lowest_start && !extent(fde).is_empty())
    }

    fn function_before(&self, address: u64) -> Option<Range<u64>> {
        self.fde_before(address).as_ref().map(extent)
    }

    fn rule(&self, address: u64) -> Option<Rule> {
        let entry = self.fde_before(address).filter(|entry| entry.contains(address))?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&self.section, &self.bases, &mut context, address).ok()?;
        let cfa = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => formula(self.register_base(register).plus(offset)),
            CfaRule::Expression(expression) => self.expression(expression, false),
        };
        let return_column = entry.cie().return_address_register();
        let saved =
            row.registers().filter(|(register, _)| *register != return_column).filter_map(|(register, rule)| {
                let slot = self.cpu.slot(register.0).filter(|slot| ![SP, PC].contains(slot))?;
                Some((slot, self.value(*register, rule)))
            });
        // A return address that has no rule is still in its register, if the column is that of one.
        let in_register = (self.cpu.slot(return_column.0) != Some(PC)).then_some(RegisterRule::SameValue);
        let return_rule = row.register(return_column).or(in_register).filter(|rule| *rule != RegisterRule::Undefined);
        Some(Rule {
            cfa,
            return_address: return_rule.map(|rule| self.value(return_column, &rule)),
            saved: saved.collect(),
            is_signal_frame: entry.is_signal_trampoline(),
        })
    }

    fn fde_before(&self, address: u64) -> Option<Fde> {
        let offset = match &self.index {
            Index::Linked(header) => {
                let table = header.table()?;
                let pointer = table.lookup(address, &self.bases).ok()?.direct().ok()?;
                pointer.checked_sub(header.eh_frame_ptr().direct().ok()?)? as usize
            }
            Index::Scanned(starts) => starts[..starts.partition_point(|&(start, _)| start <= address)].last()?.1,
        };
        let entry = self.section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        (entry.initial_address() <= address).then_some(entry)
    }

    fn value(&self, register: gimli::Register, rule: &RegisterRule<usize>) -> Value {
        let cfa = Formula::new(Base::Cfa);
        match *rule {
            RegisterRule::SameValue => Value::Formula(self.register_base(register)),
            RegisterRule::Register(other) => Value::Formula(self.register_base(other)),
            RegisterRule::Offset(offset) => formula(cfa.plus(offset).and_then(Formula::load)),
            RegisterRule::ValOffset(offset) => formula(cfa.plus(offset)),
            RegisterRule::Expression(expression) => self.expression(expression, true),
            RegisterRule::ValExpression(expression) => self.expression(expression, false),
            _ => Value::Unknown,
        }
    }

    fn register_base(&self, register: gimli::Register) -> Formula {
        Formula::new(Base::Register(self.cpu.slot(register.0).unwrap_or(u8::MAX)))
    }

    fn expression(&self, expression: UnwindExpression<usize>, load: bool) -> Value {
        expression.get(&self.section).map_or(Value::Unknown, |found| Value::Expression {
            bytes: found.0.slice(),
            load,
            cpu: self.cpu,
        })
    }
}

fn eh_frame(bytes: &'static [u8]) -> EhFrame<Bytes> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_vendor(VENDOR);
    section
}

fn extent(fde: &Fde) -> Range<u64> {
    fde.initial_address()..fde.end_address()
}

fn formula(formula: Option<Formula>) -> Value {
    formula.map_or(Value::Unknown, Value::Formula)
}
