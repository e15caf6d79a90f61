//! Names for the functions of a stripped PyPy.
//!
//! For its own tracebacks, RPython keeps a static record `{C file, function, line}` for each place that can fail. A
//! function is named after the records that it refers to most, since those of inlined callees are among them.

use std::cell::RefCell;

use object::LittleEndian as LE;
use object::elf::Rela64;
use rustc_hash::FxHashMap;

use super::data::dotted_name;
use crate::symbols::Symbols;
use crate::symbols::arch::{self, ReferenceKind};
use crate::symbols::elf::{Dynamic, Elf};

pub struct RPythonNames {
    /// Those that only add the load address, ascending.
    relocations: Vec<&'static Rela64<LE>>,
    /// By the start of a function. Few of the many are ever sampled.
    known: RefCell<FxHashMap<u64, Option<&'static str>>>,
}

impl RPythonNames {
    /// Nothing unless the file was translated from RPython.
    pub fn read(symbols: &Symbols) -> Option<Self> {
        symbols.links_with("rpython_startup_code").then(|| {
            let relocations = Dynamic::read(&symbols.elf).relocations();
            let mut relocations: Vec<_> = relocations.take_while(|entry| entry.r_sym(LE, false) == 0).collect();
            relocations.sort_unstable_by_key(|entry| entry.r_offset.get(LE));
            Self { relocations, known: RefCell::default() }
        })
    }

    pub fn at(&self, symbols: &Symbols, address: u64) -> Option<&'static str> {
        let extent = symbols.extents().around(address)?;
        *self.known.borrow_mut().entry(extent.start).or_insert_with(|| {
            let mut counts = FxHashMap::<&str, u32>::default();
            for reference in arch::references(&symbols.elf, &extent) {
                if matches!(reference.kind, ReferenceKind::Address | ReferenceKind::FirstArgument)
                    && let Some(name) = self.recorded_name(&symbols.elf, reference.target)
                {
                    *counts.entry(name).or_default() += 1;
                }
            }
            counts.into_iter().max_by_key(|&(name, count)| (count, name)).map(|(name, _)| name)
        })
    }

    fn recorded_name(&self, elf: &Elf, record: u64) -> Option<&'static str> {
        let string = |at| dotted_name(elf.bytes_at(self.pointer(elf, at)?)?);
        string(record).filter(|file| file.ends_with(".c")).and_then(|_| string(record.checked_add(8)?))
    }

    /// Packed relocations leave the address in the file itself.
    fn pointer(&self, elf: &Elf, at: u64) -> Option<u64> {
        match self.relocations.binary_search_by_key(&at, |entry| entry.r_offset.get(LE)) {
            Ok(index) => Some(self.relocations[index].r_addend.get(LE) as u64),
            Err(_) => elf.bytes_at(at)?.first_chunk().map(|&word| u64::from_le_bytes(word)).filter(|&word| word != 0),
        }
    }
}
