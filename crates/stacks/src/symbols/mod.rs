//! Names and source lines for the code of one ELF file.
//!
//! Addresses are the ones that the file states, before any load bias. Nothing is read until it is asked for, and a
//! damaged part of a file costs only the answers that it held.

mod arch;
mod debug_files;
mod dwarf;
mod elf;
mod extents;
mod inferred;
mod names;
mod plt;
mod table;

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arch::ReferenceKind;
use debug_files::DebugFiles;
use dwarf::Dwarf;
use elf::Elf;
pub use elf::SectionStore;
use extents::Extents;
pub(crate) use inferred::rpython::RPythonNames;
pub(crate) use inferred::slots::SLOTS;
pub use inferred::{InferredName, InferredNames};
use names::Language;
use table::SymbolTable;

/// Gives the bytes of a file, which stay in memory for good.
pub type MapFile = fn(&Path) -> Option<&'static [u8]>;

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
    extents: OnceCell<Extents>,
    dwarf: OnceCell<Option<Dwarf>>,
}

impl Symbols {
    /// `path` is only used to look for debug files. Bytes that are not ELF give no names.
    pub fn new(elf: &'static [u8], path: &Path, map_file: MapFile) -> Symbols {
        let folders = std::env::var_os("CORESAMPLE_DEBUG_PATH").unwrap_or_default();
        let folders = std::env::split_paths(&folders).filter(|folder| !folder.as_os_str().is_empty()).collect();
        Self::with_debug_folders(elf, path, map_file, folders)
    }

    /// Like [`Symbols::new`], with these folders in place of `CORESAMPLE_DEBUG_PATH`.
    pub fn with_debug_folders(elf: &'static [u8], path: &Path, map_file: MapFile, folders: Vec<PathBuf>) -> Symbols {
        Symbols {
            elf: Elf::parse(elf),
            debug_files: DebugFiles::new(path, folders, map_file),
            debug_file: OnceCell::new(),
            table: OnceCell::new(),
            extents: OnceCell::new(),
            dwarf: OnceCell::new(),
        }
    }

    /// Whether functions that are not exported have symbols too.
    pub fn has_symbol_table(&self) -> bool {
        self.table().is_complete()
    }

    pub fn has_lines(&self) -> bool {
        self.debug_file().is_some_and(|(elf, _)| elf.has_lines())
    }

    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        self.table().find(address, &|| self.extents()).or_else(|| self.table().stubs(&self.elf).find(address))
    }

    /// Every function, in ascending order, under the best of its names.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        let mut symbols = self.table().all(&|| self.extents());
        symbols.extend(self.table().stubs(&self.elf).all());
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
        let language = place.language.or_else(of_file).unwrap_or(Language::Other);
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
    pub(crate) fn callee_of(&self, address: u64) -> Option<u64> {
        arch::callee_before(&self.elf, address.checked_add(1)?)
    }

    /// Where the function at `address` jumps to outside of itself.
    pub(crate) fn exits_of(&self, address: u64) -> impl Iterator<Item = u64> {
        let extent = self.extents().around(address).unwrap_or_default();
        let jumps = arch::references(&self.elf, &extent).into_iter().filter(|found| found.kind == ReferenceKind::Jump);
        jumps.map(|jump| jump.target).filter(move |target| !extent.contains(target))
    }

    /// Whether the name of something that the file imports or exports contains `text`.
    pub(crate) fn links_with(&self, text: &str) -> bool {
        let names = elf::Dynamic::read(&self.elf).symbols().unwrap_or_default().strings;
        memchr::memmem::find(names, text.as_bytes()).is_some()
    }

    /// The bytes that hold the file's string literals.
    pub(crate) fn constants(&self) -> &'static [u8] {
        self.elf.section_bytes(".rodata").unwrap_or(self.elf.bytes)
    }

    fn debug_file(&self) -> Option<&(Elf, PathBuf)> {
        self.debug_file.get_or_init(|| self.debug_files.main(&self.elf)).as_ref()
    }

    fn table(&self) -> &SymbolTable {
        self.table.get_or_init(|| SymbolTable::read(&self.elf, || self.debug_file().map(|(elf, _)| *elf)))
    }

    fn extents(&self) -> &Extents {
        self.extents.get_or_init(|| Extents::read(&self.elf))
    }

    fn dwarf(&self) -> Option<&Dwarf> {
        let load = || self.debug_file().and_then(|(elf, path)| Dwarf::load(elf, path, &self.debug_files));
        self.dwarf.get_or_init(load).as_ref()
    }
}
