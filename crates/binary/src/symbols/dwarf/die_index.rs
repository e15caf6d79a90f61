//! An index of a unit's debugging information entries (DIEs): which function is where, what was inlined into it, and
//! which scope lies in which.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitOffset};

use super::Reader;
use super::range_map::RangeMap;
use super::unit::Unit;

pub struct DieIndex {
    functions: Vec<Function>,
    by_address: RangeMap<usize>,
    /// In the order of the file.
    scopes: Vec<Scope>,
}

/// An entry whose name qualifies those inside it.
struct Scope {
    entries: Range<usize>,
    parent: Option<usize>,
}

pub struct Function {
    pub entry: UnitOffset,
    pub first_address: u64,
    inlined: OnceCell<RangeMap<InlinedCall>>,
}

#[derive(Clone, Copy)]
pub struct InlinedCall {
    pub entry: UnitOffset,
    pub file: Option<u64>,
    pub line: u32,
    depth: isize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    All,
    /// Skips the children of functions where it can, so nested functions may be missing. It has no scopes.
    Outer,
}

impl DieIndex {
    /// Damage ends the index where it is met.
    pub fn read(unit: &Unit, wanted: Depth) -> DieIndex {
        let (mut functions, mut ranges, mut scopes) = (Vec::new(), Vec::new(), Vec::<Scope>::new());
        let mut open: Vec<(isize, usize)> = Vec::new();
        let mut scan = || -> gimli::Result<()> {
            let raw = unit.raw();
            let mut entries = raw.entries_raw(None)?;
            while !entries.is_empty() {
                let (entry, depth) = (entries.next_offset(), entries.next_depth());
                let Some(abbreviation) = entries.read_abbreviation()? else {
                    if let Some((_, scope)) = open.pop_if(|(opened_at, _)| *opened_at == depth - 1) {
                        scopes[scope].entries.end = entry.0;
                    }
                    continue;
                };
                if wanted == Depth::All && abbreviation.has_children() && is_scope(abbreviation.tag()) {
                    scopes.push(Scope { entries: entry.0..usize::MAX, parent: open.last().map(|&(_, scope)| scope) });
                    open.push((depth, scopes.len() - 1));
                }
                if abbreviation.tag() != gimli::DW_TAG_subprogram || !has_code(abbreviation) {
                    entries.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
                let code = Code::read(unit, &mut entries, abbreviation)?;
                if let Some(first) = code.ranges.first() {
                    functions.push(Function { entry, first_address: first.start, inlined: OnceCell::new() });
                    ranges.extend(code.ranges.into_iter().map(|range| (range, functions.len() - 1)));
                }
                if let Some(sibling) = code.sibling.filter(|sibling| wanted == Depth::Outer && sibling.0 > entry.0) {
                    entries = raw.entries_raw(Some(sibling))?;
                }
            }
            Ok(())
        };
        _ = scan();
        DieIndex { functions, by_address: RangeMap::new(ranges), scopes }
    }

    pub fn function_at(&self, address: u64) -> Option<&Function> {
        Some(&self.functions[*self.by_address.find(address).next()?])
    }

    /// The namespace, class, module or function directly around an entry.
    pub fn scope_of(&self, entry: UnitOffset) -> Option<UnitOffset> {
        let nearest = self.scopes[..self.scopes.partition_point(|scope| scope.entries.start < entry.0)].last();
        let mut outwards = std::iter::successors(nearest, |scope| Some(&self.scopes[scope.parent?]));
        outwards.find(|scope| scope.entries.contains(&entry.0)).map(|scope| UnitOffset(scope.entries.start))
    }
}

impl Function {
    /// Innermost first.
    pub fn inlined_calls_at(&self, unit: &Unit, address: u64) -> Vec<InlinedCall> {
        let inlined = self.inlined.get_or_init(|| {
            let mut calls = Vec::new();
            _ = self.read_inlined_calls(unit, &mut calls);
            RangeMap::new(calls)
        });
        let mut calls: Vec<InlinedCall> = inlined.find(address).copied().collect();
        calls.sort_by_key(|call| -call.depth);
        calls.dedup_by_key(|call| call.depth);
        calls
    }

    fn read_inlined_calls(&self, unit: &Unit, calls: &mut Vec<(Range<u64>, InlinedCall)>) -> gimli::Result<()> {
        let raw = unit.raw();
        let mut entries = raw.entries_raw(Some(self.entry))?;
        let mut nested_function_at = None;
        loop {
            let (entry, depth) = (entries.next_offset(), entries.next_depth());
            if depth <= 0 && entry != self.entry {
                return Ok(());
            }
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            nested_function_at = nested_function_at.filter(|&nested| nested < depth);
            if abbreviation.tag() == gimli::DW_TAG_subprogram && depth > 0 {
                nested_function_at.get_or_insert(depth);
            }
            if abbreviation.tag() == gimli::DW_TAG_inlined_subroutine && nested_function_at.is_none() {
                let code = Code::read(unit, &mut entries, abbreviation)?;
                let call = InlinedCall { entry, file: code.call_file, line: code.call_line, depth };
                calls.extend(code.ranges.into_iter().map(|range| (range, call)));
            } else {
                entries.skip_attributes(abbreviation.attributes())?;
            }
        }
    }
}

fn is_scope(tag: gimli::DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_namespace | gimli::DW_TAG_module | gimli::DW_TAG_subprogram)
        || matches!(tag, gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type)
}

fn has_code(abbreviation: &Abbreviation) -> bool {
    abbreviation.attributes().iter().any(|spec| matches!(spec.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
}

/// The attributes that place a function or an inlined call.
#[derive(Default)]
struct Code {
    ranges: Vec<Range<u64>>,
    call_file: Option<u64>,
    call_line: u32,
    sibling: Option<UnitOffset>,
}

impl Code {
    fn read(unit: &Unit, entries: &mut EntriesRaw<'_, Reader>, abbreviation: &Abbreviation) -> gimli::Result<Code> {
        let raw = unit.raw();
        let mut code = Code::default();
        let (mut start, mut end, mut size) = (None, None, None);
        for &spec in abbreviation.attributes() {
            let attribute = entries.read_attribute(spec)?;
            match (attribute.name(), attribute.value()) {
                (gimli::DW_AT_low_pc, value) => start = raw.attr_address(value)?,
                (gimli::DW_AT_high_pc, AttributeValue::Udata(value)) => size = Some(value),
                (gimli::DW_AT_high_pc, value) => end = raw.attr_address(value)?,
                (gimli::DW_AT_ranges, value) => {
                    if let Ok(Some(mut ranges)) = raw.attr_ranges(value) {
                        code.ranges
                            .extend(std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end));
                    }
                }
                (gimli::DW_AT_call_file, AttributeValue::FileIndex(index)) => code.call_file = Some(index),
                (gimli::DW_AT_sibling, AttributeValue::UnitRef(sibling)) => code.sibling = Some(sibling),
                (gimli::DW_AT_call_line, value) => code.call_line = value.udata_value().unwrap_or(0) as u32,
                _ => {}
            }
        }
        if let Some(start) = start {
            code.ranges.extend(end.or_else(|| start.checked_add(size?)).map(|end| start..end));
        }
        Ok(code)
    }
}
