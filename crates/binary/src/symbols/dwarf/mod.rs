//! Lines and inlined frames from DWARF 2 to 5.
//!
//! A lookup reads only the unit that holds its address. That, names qualified by their scopes, and paths that are not
//! UTF-8 are why this is written on gimli and not on the addr2line crate. `docs/native-code.md` has the costs of both.

mod describe;
mod die_index;
mod line_program;
mod lines;
mod range_map;
mod unit;

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gimli::{AttributeValue, DebugInfoOffset, EndianSlice, LittleEndian, SectionId, UnitOffset};
use rustc_hash::{FxHashMap, FxHashSet};

use super::SourceFrame;
use super::debug_files::{DebugFiles, owner_of};
use super::names::Language;
use crate::elf::{Elf, Owner};
use range_map::RangeMap;
use unit::Unit;

type Reader = EndianSlice<'static, LittleEndian>;
type Sections = gimli::Dwarf<Reader>;

/// What DWARF says about one address.
#[derive(Default)]
pub struct Place {
    /// Outermost first. Assembly may have a line and no name.
    pub frames: Vec<SourceFrame>,
    /// Where the outermost function is entered.
    pub entry: Option<u64>,
    pub language: Option<Language>,
}

pub struct Dwarf {
    main: File,
    supplement: Option<File>,
    debug_files: DebugFiles,
    /// Units by address, from `.debug_aranges`.
    indexed: RangeMap<usize>,
    /// The units which that section leaves out. Clang does not write it.
    others: OnceCell<RangeMap<usize>>,
    described: RefCell<describe::Described>,
}

impl Dwarf {
    pub fn load(elf: &Elf, path: &Path, debug_files: &DebugFiles) -> Option<Dwarf> {
        if !elf.has_lines() {
            return None;
        }
        let load = |elf: &Elf| load_sections(elf, owner_of(path), |id| Some(id.name()));
        let mut sections = load(elf);
        let supplement = debug_files.supplement(elf, path).map(|elf| load(&elf));
        if let Some(supplement) = &supplement {
            sections.set_sup(Sections { debug_str: supplement.debug_str, ..Sections::default() });
        }
        Some(Dwarf {
            indexed: indexed_units(&sections),
            others: OnceCell::new(),
            described: RefCell::default(),
            main: File::new(sections, false),
            supplement: supplement.map(|sections| File::new(sections, true)),
            debug_files: debug_files.clone(),
        })
    }

    pub fn place(&self, address: u64) -> Option<Place> {
        self.units_at(address).find_map(|unit| self.place_in(&unit, address))
    }

    pub fn line_rows(&self, range: Range<u64>) -> Vec<(u64, Option<PathBuf>, u32)> {
        let mut rows: Vec<(u64, Option<PathBuf>, u32)> = Vec::new();
        let mut address = range.start;
        while address < range.end {
            let row = self.units_at(address).find_map(|unit| {
                let row = unit.lines()?.find(address)?;
                Some((unit.path(row.file.into()), row.line, row.end))
            });
            let (file, line, end) = row.unwrap_or_else(|| (None, 0, self.next_line_address(address)));
            if rows.last().is_none_or(|last| (&last.1, last.2) != (&file, line)) {
                rows.push((address, file, line));
            }
            address = end;
        }
        if rows.iter().all(|row| row.2 == 0) { Vec::new() } else { rows }
    }

    fn next_line_address(&self, address: u64) -> u64 {
        let in_unit = self.units_at(address).filter_map(|unit| unit.lines()?.next_start(address));
        let next_units = [&self.indexed, self.others()].into_iter().filter_map(|units| units.next_start(address));
        in_unit.chain(next_units).min().unwrap_or(u64::MAX)
    }

    fn place_in(&self, unit: &Rc<Unit>, address: u64) -> Option<Place> {
        let row = unit.lines().and_then(|lines| lines.find(address));
        let (mut file, mut line) = row.map_or((None, 0), |row| (unit.path(row.file.into()), row.line));
        let entries = unit.split(&self.debug_files).unwrap_or(unit);
        let Some(function) = entries.function_at(address) else {
            let frames = vec![SourceFrame { file, line, ..SourceFrame::default() }];
            return (line != 0).then(|| Place { frames, entry: None, language: unit.language });
        };
        let mut frames = Vec::new();
        for call in function.inlined_calls_at(entries, address) {
            frames.push(SourceFrame { file, line, ..describe::function(self, entries, call.entry).0 });
            (file, line) = (call.file.and_then(|index| unit.path(index)), call.line);
        }
        let (outermost, language) = describe::function(self, entries, function.entry);
        frames.push(SourceFrame { file, line, ..outermost });
        frames.reverse();
        Some(Place { frames, entry: Some(function.first_address), language: Some(language) })
    }

    fn units_at(&self, address: u64) -> impl Iterator<Item = Rc<Unit>> {
        let others = std::iter::once_with(move || self.others().find(address)).flatten();
        self.indexed.find(address).chain(others).filter_map(|&offset| self.main.unit(offset))
    }

    fn others(&self) -> &RangeMap<usize> {
        self.others.get_or_init(|| {
            let indexed: FxHashSet<usize> = self.indexed.values().copied().collect();
            let offsets = self.main.unit_offsets().iter().filter(|offset| !indexed.contains(offset));
            let ranges = offsets.flat_map(|&offset| {
                // Not kept: most will never be asked about.
                let ranges = self.main.read_unit(offset).map(|unit| unit.addresses()).unwrap_or_default();
                ranges.into_iter().map(move |range| (range, offset))
            });
            RangeMap::new(ranges)
        })
    }

    /// The entry that an attribute of `unit` refers to. LTO and dwz refer across units and files.
    fn follow(&self, unit: &Rc<Unit>, reference: AttributeValue<Reader>) -> Option<(Rc<Unit>, UnitOffset)> {
        let (file, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some((unit.clone(), offset)),
            AttributeValue::DebugInfoRef(offset) if !unit.in_supplement => (&self.main, offset.0),
            AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset) => {
                (self.supplement.as_ref()?, offset.0)
            }
            _ => return None,
        };
        let starts = file.unit_offsets();
        let start = *starts[..starts.partition_point(|&start| start <= offset)].last()?;
        Some((file.unit(start)?, UnitOffset(offset - start)))
    }
}

/// One file's sections, and the units read from them so far.
struct File {
    sections: Rc<Sections>,
    is_supplement: bool,
    unit_offsets: OnceCell<Vec<usize>>,
    units: RefCell<FxHashMap<usize, Option<Rc<Unit>>>>,
}

impl File {
    fn new(sections: Sections, is_supplement: bool) -> File {
        File { sections: Rc::new(sections), is_supplement, unit_offsets: OnceCell::new(), units: RefCell::default() }
    }

    fn unit_offsets(&self) -> &[usize] {
        self.unit_offsets.get_or_init(|| {
            let mut headers = self.sections.units();
            std::iter::from_fn(|| Some(headers.next().ok()??.debug_info_offset()?.0)).collect()
        })
    }

    fn unit(&self, offset: usize) -> Option<Rc<Unit>> {
        self.units.borrow_mut().entry(offset).or_insert_with(|| self.read_unit(offset).map(Rc::new)).clone()
    }

    fn read_unit(&self, offset: usize) -> Option<Unit> {
        let raw = self.sections.unit(self.sections.unit_header(DebugInfoOffset(offset)).ok()?).ok()?;
        Some(Unit::new(self.sections.clone(), raw, self.is_supplement))
    }
}

/// Leaves out what describes variables, types and macros.
fn load_sections(elf: &Elf, owner: Owner, name: fn(SectionId) -> Option<&'static str>) -> Sections {
    use SectionId::*;
    let load = |id| {
        let is_needed = matches!(id, DebugAbbrev | DebugAddr | DebugAranges | DebugInfo | DebugLine | DebugLineStr)
            || matches!(id, DebugRanges | DebugRngLists | DebugStr | DebugStrOffsets);
        let bytes = name(id).filter(|_| is_needed).and_then(|name| elf.debug_section(name, owner));
        Ok::<_, std::convert::Infallible>(Reader::new(bytes.unwrap_or_default(), LittleEndian))
    };
    let Ok(sections) = Sections::load(load);
    sections
}

fn indexed_units(sections: &Sections) -> RangeMap<usize> {
    let mut ranges = Vec::new();
    let mut headers = sections.debug_aranges.headers();
    while let Ok(Some(header)) = headers.next() {
        let mut entries = header.entries();
        while let Ok(Some(entry)) = entries.next() {
            ranges.push((entry.range().begin..entry.range().end, header.debug_info_offset().0));
        }
    }
    RangeMap::new(ranges)
}
