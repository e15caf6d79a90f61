//! Names and source lines for the code of one ELF file.
//!
//! Addresses are SVMAs, as everywhere in this crate. Nothing is read until it is asked for, and a
//! damaged part of a file costs only the answers that it held.

mod debug_files;
mod dwarf;
mod extents;
mod names;
mod plt;
mod table;
mod variants;

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use debug_files::debug_folders;
use debug_files::{DebugFiles, owner_of};
use dwarf::Dwarf;
pub use extents::Extents;
use names::Language;
use object::LittleEndian;
use table::SymbolTable;

use crate::Files;
use crate::arch::ReferenceKind;
use crate::cfi::UnwindTables;
pub use crate::elf::SectionStore;
use crate::elf::{self, Elf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Still mangled, but without its version.
    pub raw_name: &'static str,
    pub extent: Range<u64>,
    pub global: bool,
}

/// A function, inlined or not, at one of its lines. Line 0 is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    pub name: Option<Name>,
    pub raw_name: Option<String>,
    pub defined_in: Option<PathBuf>,
    pub first_line: u32,
    pub file: Option<PathBuf>,
    /// In all but the innermost frame, the line of the inlined call.
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    /// As the author wrote it: `physics::integrate<20011>`.
    pub short: String,
    /// With parameters and every template argument, where that says more.
    pub full: Option<String>,
}

impl Name {
    /// The name behind a symbol, as far as its spelling alone tells.
    pub fn of_symbol(raw_name: &str) -> Name {
        names::readable(raw_name, Language::Other)
    }
}

pub struct Symbols {
    elf: Elf,
    debug_files: DebugFiles,
    /// The file that holds the DWARF, which may be `elf` itself.
    debug_file: OnceCell<Option<(Elf, PathBuf)>>,
    table: OnceCell<SymbolTable>,
    unwind_tables: OnceCell<Option<UnwindTables>>,
    extents: OnceCell<Extents>,
    dwarf: OnceCell<Option<Dwarf>>,
    /// The names and addresses of what it exports, ascending.
    exports: OnceCell<Vec<(&'static str, u64)>>,
}

impl Symbols {
    /// `path` is only used to look for debug files. Bytes that are not ELF give no names.
    pub fn new(elf: &'static [u8], path: &Path, files: Arc<dyn Files>) -> Symbols {
        Self::with_debug_folders(elf, path, files, debug_folders())
    }

    /// Like [`Symbols::new`], with these folders in place of [`debug_folders`].
    pub fn with_debug_folders(
        elf: &'static [u8],
        path: &Path,
        files: Arc<dyn Files>,
        folders: Vec<PathBuf>,
    ) -> Symbols {
        Symbols {
            elf: Elf::parse(elf),
            debug_files: DebugFiles::new(path, folders, files),
            debug_file: OnceCell::new(),
            table: OnceCell::new(),
            unwind_tables: OnceCell::new(),
            extents: OnceCell::new(),
            dwarf: OnceCell::new(),
            exports: OnceCell::new(),
        }
    }

    pub fn elf(&self) -> &Elf {
        &self.elf
    }

    /// Whether functions that are not exported have symbols too.
    pub fn has_symbol_table(&self) -> bool {
        self.table().is_complete()
    }

    pub fn has_lines(&self) -> bool {
        self.debug_file().is_some_and(|(elf, _)| elf.has_lines())
    }

    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        self.table().find(address, &|| self.extents()).or_else(|| self.stubs().find(address))
    }

    /// Every function, in ascending order, under the best of its names.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        let mut symbols = self.table().all(&|| self.extents());
        symbols.extend(self.stubs().all());
        symbols.sort_by_key(|symbol| symbol.extent.start);
        symbols.into_iter()
    }

    /// The function at `address`, then the callees inlined there. Empty if nothing is known.
    pub fn frames_at(&self, address: u64) -> Vec<SourceFrame> {
        let place = self.dwarf().and_then(|dwarf| dwarf.place(address)).unwrap_or_default();
        let mut frames = place.frames;
        // The entry's symbol also names the parts that the compiler has moved away, such as `__libc_malloc.cold`.
        let symbol = place.entry.and_then(|entry| self.symbol_at(entry)).or_else(|| self.symbol_at(address));
        let Some(symbol) = symbol else { return frames };
        if frames.is_empty() {
            frames.push(SourceFrame::default());
        }
        let outermost = &mut frames[0];
        // Asking the whole table is slow, and only matters for a trailing underscore.
        let of_file = || symbol.raw_name.split(['.', '@']).next()?.ends_with('_').then(|| self.table().language());
        let of_go = || (self.elf.is_go() && !self.is_in_eh_frame(address)).then_some(Language::Go);
        let language = place.language.or_else(of_go).or_else(of_file).unwrap_or(Language::Other);
        // Callers know a C function by its exported name, and DWARF often has an internal alias.
        if outermost.name.is_none() || (language == Language::Other && symbol.global) {
            outermost.name = Some(names::readable(symbol.raw_name, language));
        }
        outermost.raw_name = Some(symbol.raw_name.to_owned());
        frames
    }

    /// The innermost file and line from each address on, for all of `range`. Empty if it has no lines.
    pub fn line_rows(&self, range: Range<u64>) -> Vec<(u64, Option<PathBuf>, u32)> {
        self.dwarf().map(|dwarf| dwarf.line_rows(range)).unwrap_or_default()
    }

    /// The function that is called directly by the instruction whose last byte is at `address`.
    pub fn callee_of(&self, address: u64) -> Option<u64> {
        self.elf.callee_before(address.checked_add(1)?)
    }

    /// Where the function at `address` jumps to outside of itself.
    pub fn exits_of(&self, address: u64) -> impl Iterator<Item = u64> {
        let extent = self.extents().around(address).unwrap_or_default();
        let jumps = self.elf.references(&extent).into_iter().filter(|found| found.kind == ReferenceKind::Jump);
        jumps.map(|jump| jump.target).filter(move |target| !extent.contains(target))
    }

    /// Whether the name of something that the file imports or exports contains `text`.
    pub fn links_with(&self, text: &str) -> bool {
        let names = elf::Dynamic::read(&self.elf).symbols().unwrap_or_default().strings;
        memchr::memmem::find(names, text.as_bytes()).is_some()
    }

    /// The address of each version of an exported symbol.
    pub fn exported(&self, name: &str) -> impl Iterator<Item = u64> {
        let exports = self.exports.get_or_init(|| {
            let symbols = elf::Dynamic::read(&self.elf).symbols().unwrap_or_default();
            let all = symbols.entries.iter().filter_map(|it| Some((symbols.name(it)?, it.st_value.get(LittleEndian))));
            let mut defined: Vec<_> = all.filter(|&(_, address)| address != 0).collect();
            defined.sort_unstable();
            defined
        });
        let rest = exports[exports.partition_point(|&(other, _)| other < name)..].iter();
        rest.take_while(move |&&(other, _)| other == name).map(|&(_, address)| address)
    }

    pub(crate) fn stubs(&self) -> &plt::Stubs {
        self.table().stubs(&self.elf)
    }

    /// The bytes that hold the file's string literals.
    pub fn constants(&self) -> &'static [u8] {
        self.elf.section_bytes(".rodata").unwrap_or(self.elf.bytes)
    }

    /// They are kept here, since `.debug_frame` may lie in the debug file.
    pub(crate) fn unwind_tables(&self) -> Option<&UnwindTables> {
        let debug_frame = || {
            let own = self.elf.debug_section(".debug_frame", elf::Owner::User);
            own.or_else(|| self.debug_file().and_then(|(elf, path)| elf.debug_section(".debug_frame", owner_of(path))))
        };
        self.unwind_tables.get_or_init(|| UnwindTables::read(&self.elf, debug_frame())).as_ref()
    }

    pub(crate) fn is_in_eh_frame(&self, address: u64) -> bool {
        self.unwind_tables().is_some_and(|tables| tables.is_in_eh_frame(address))
    }

    fn debug_file(&self) -> Option<&(Elf, PathBuf)> {
        self.debug_file.get_or_init(|| self.debug_files.main(&self.elf)).as_ref()
    }

    fn table(&self) -> &SymbolTable {
        self.table.get_or_init(|| SymbolTable::read(&self.elf, || self.debug_file().map(|(elf, _)| *elf)))
    }

    pub fn extents(&self) -> &Extents {
        self.extents.get_or_init(|| self.unwind_tables().map(Extents::of).unwrap_or_default())
    }

    fn dwarf(&self) -> Option<&Dwarf> {
        let load = || self.debug_file().and_then(|(elf, path)| Dwarf::load(elf, path, &self.debug_files));
        self.dwarf.get_or_init(load).as_ref()
    }
}
