//! Finding the records of the bound functions that a stack is in. They are recognised by their shape, and a stale pointer to
//! one does no harm, since the record is true all the same.

use std::fmt;

use protocol::arch::CALLEE_SAVED;
use rustc_hash::FxHashSet;
use walk::Memory;
use zerocopy::{FromBytes, IntoBytes};

use crate::extension::data::dotted_name;
use crate::runtime::Sighting;

/// Of each frame, this much at its outer end is searched. Saved registers are there.
const FRAME_BYTES: u64 = 1024;
/// A frame's registers are saved by one of its callees, and the interpreter's frames above it hold the function object.
const NEIGHBOURS: usize = 3;
const MAX_POINTERS: usize = 1024;
const WORD: u64 = 8;

#[derive(Clone, Copy)]
pub enum Tool {
    Pybind11,
    Nanobind,
}

impl fmt::Display for Tool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Pybind11 => "pybind11",
            Self::Nanobind => "nanobind",
        })
    }
}

/// Addresses are SVMAs.
#[derive(Clone)]
pub struct Record {
    /// With its class or module, if that was found.
    pub name: String,
    /// The function that converts the arguments.
    pub entry: u64,
    /// The first word of what was bound, unless that is zero: the address of a function, if one was.
    pub capture: Option<u64>,
    /// The function that chooses among overloads.
    pub dispatcher: Option<u64>,
}

/// Those whose entry is among the `running` functions.
pub fn find(tool: Tool, sighting: &Sighting, running: &[u64]) -> Vec<Record> {
    let reader = Reader { sighting, memory: sighting.sample.space.memory(), running };
    let read = |address| match tool {
        Tool::Pybind11 => reader.pybind11(&reader.value(address)?),
        Tool::Nanobind => reader.nanobind(address),
    };
    pointers(sighting).into_iter().filter_map(read).collect()
}

/// What may point into the heap, among the registers and in the frames around those of the module.
fn pointers(&Sighting { sample, native, region }: &Sighting) -> FxHashSet<u64> {
    let is_own = |index: &usize| native[*index].address.is_some_and(|at| region.extent.contains(&at.inside()));
    let is_near = |index: usize| {
        (index.saturating_sub(NEIGHBOURS)..native.len().min(index + NEIGHBOURS + 1)).any(|it| is_own(&it))
    };
    let frames = native.iter().enumerate().rev().filter(|&(index, _)| is_near(index)).map(|(_, frame)| frame);
    let slots = frames
        .flat_map(|frame| (frame.sp.max(frame.end.saturating_sub(FRAME_BYTES))..frame.end).step_by(WORD as usize));
    let registers = CALLEE_SAVED.iter().filter_map(|&register| sample.raw.registers.get(register));
    let words = registers.chain(slots.filter_map(|slot| sample.stack.word(slot)));
    let may_be_heap = |&word: &u64| {
        word.is_multiple_of(WORD)
            && word >> 16 != 0
            && word >> 56 == 0
            && !sample.stack.is_own(word)
            && sample.space.find(word).is_none()
    };
    words.filter(may_be_heap).take(MAX_POINTERS).collect()
}

struct Reader<'a> {
    sighting: &'a Sighting<'a>,
    memory: &'a dyn Memory,
    running: &'a [u64],
}

impl Reader<'_> {
    /// `function_record`: name, documentation, signature, a vector, entry, capture, and later its `PyMethodDef` and its
    /// scope. How much later depends on the version.
    fn pybind11(&self, words: &[u64; 16]) -> Option<Record> {
        let [name, _, signature, _, _, _, entry, capture, _, _, _, _, later @ ..] = *words;
        let record = self.record(name, signature, entry, capture, &later)?;
        let method = later.iter().find_map(|&it| self.value::<[u64; 2]>(it).filter(|&[own, _]| own == name));
        Some(Record { dispatcher: method.map(|[_, function]| self.sighting.region.svma(function)), ..record })
    }

    /// `func_data`: capture in three words, its destructor, entry, signature, types, flags, name, documentation. It follows
    /// the function object's header, so `address` may be that of either. The scope is last in one or the other.
    fn nanobind(&self, address: u64) -> Option<Record> {
        const BEFORE: usize = 2;
        let words: [u64; 24] = self.value(address - BEFORE as u64 * WORD)?;
        words.windows(BEFORE + 11).find_map(|fields| {
            let [in_header, _, capture, _, _, _, entry, signature, _, _, name, _, in_record] = *fields else {
                return None;
            };
            self.record(name, signature, entry, capture, &[in_record, in_header])
        })
    }

    fn record(&self, name: u64, signature: u64, entry: u64, capture: u64, scopes: &[u64]) -> Option<Record> {
        let region = self.sighting.region;
        let entry = Some(region.svma(entry)).filter(|entry| self.running.contains(entry))?;
        self.value::<u8>(signature).filter(|&first| first == b'(')?;
        let name = self.name(name)?;
        let name = scopes.iter().find_map(|&scope| self.scope(scope)).map_or(name.clone(), |it| format!("{it}.{name}"));
        Some(Record { name, entry, capture: (capture != 0).then(|| region.svma(capture)), dispatcher: None })
    }

    /// The name of a class, or that of the file for a module.
    fn scope(&self, object: u64) -> Option<String> {
        // An object's type and a type's name lie further on in a free-threaded build.
        [(8, 24), (24, 40)].into_iter().find_map(|(type_offset, name_offset)| {
            let name_of = |class: u64| self.name(self.memory.word(class.checked_add(name_offset)?)?);
            match &*name_of(self.memory.word(object.checked_add(type_offset)?)?)? {
                "module" => self.sighting.region.module.binary.name().split('.').next().map(str::to_owned),
                kind if kind.contains("type") => name_of(object),
                _ => None,
            }
        })
    }

    fn value<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        Memory::value(&self.memory, address)
    }

    fn name(&self, address: u64) -> Option<String> {
        let mut buffer = [0; 256];
        self.memory.c_string(address, &mut buffer)?;
        dotted_name(&buffer).map(str::to_owned)
    }
}
