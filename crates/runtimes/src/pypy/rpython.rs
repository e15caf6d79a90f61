//! Names for the functions of a stripped PyPy.
//!
//! For its own tracebacks, RPython keeps a static record `{C file, function, line}` for each place that can fail. A
//! function is named after the records that it refers to most, since those of inlined callees are among them.

use std::cell::RefCell;

use binary::arch::ReferenceKind;
use binary::elf::{Elf, Pointers};
use binary::symbols::Symbols;
use rustc_hash::FxHashMap;

use crate::extension::data::dotted_name;

pub struct RPythonNames {
    pointers: Pointers,
    /// By the start of a function. Few of the many are ever sampled.
    known: RefCell<FxHashMap<u64, Option<&'static str>>>,
}

impl RPythonNames {
    /// Nothing unless the file was translated from RPython.
    pub fn read(symbols: &Symbols) -> Option<Self> {
        symbols
            .links_with("rpython_startup_code")
            .then(|| Self { pointers: Pointers::read(symbols.elf()), known: RefCell::default() })
    }

    pub fn at(&self, symbols: &Symbols, address: u64) -> Option<&'static str> {
        let extent = symbols.extents().around(address)?;
        *self.known.borrow_mut().entry(extent.start).or_insert_with(|| {
            let mut counts = FxHashMap::<&str, u32>::default();
            for reference in symbols.elf().references(&extent) {
                if matches!(reference.kind, ReferenceKind::Address | ReferenceKind::FirstArgument)
                    && let Some(name) = self.recorded_name(symbols.elf(), reference.target)
                {
                    *counts.entry(name).or_default() += 1;
                }
            }
            counts.into_iter().max_by_key(|&(name, count)| (count, name)).map(|(name, _)| name)
        })
    }

    fn recorded_name(&self, elf: &Elf, record: u64) -> Option<&'static str> {
        let string = |at| dotted_name(elf.bytes_at(self.pointers.at(at)?)?);
        string(record).filter(|file| file.ends_with(".c")).and_then(|_| string(record.checked_add(8)?))
    }
}
