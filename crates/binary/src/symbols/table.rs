//! Function symbols by address. Names are only read when they are asked for: some libraries have 200,000.

use std::cell::OnceCell;

use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use super::Symbol;
use super::extents::Extents;
use super::names::{self, Language};
use super::plt::Stubs;
use crate::elf::{Dynamic, Elf, RawSymbols};

/// Few lookups need the unwind table, so it is read on demand.
type LazyExtents<'a, 'e> = &'a dyn Fn() -> &'e Extents;

const EXPORTED: u8 = 0;
const FULL: u8 = 1;

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    /// For a symbol without a size, the end of its section.
    end: u64,
    /// The highest end of any symbol with a size up to this one: symbols can lie inside others.
    reach: u64,
    index: u32,
    table: u8,
    sized: bool,
}

pub struct SymbolTable {
    dynamic: Dynamic,
    tables: [RawSymbols; 2],
    entries: Vec<Entry>,
    stubs: OnceCell<Stubs>,
    language: OnceCell<Language>,
}

impl SymbolTable {
    pub fn read(elf: &Elf, debug_file: impl FnOnce() -> Option<Elf>) -> SymbolTable {
        let with_symbols = |elf: Elf| Some((elf, elf.symbols(elf::SHT_SYMTAB)?));
        let (full_elf, full) = with_symbols(*elf)
            .or_else(|| with_symbols(debug_file()?))
            .or_else(|| with_symbols(elf.mini_debug_info()?))
            .unwrap_or_default();
        let dynamic = Dynamic::read(elf);
        let exported = dynamic.symbols().unwrap_or_default();
        let mut entries: Vec<Entry> =
            functions(elf, exported, EXPORTED).chain(functions(&full_elf, full, FULL)).collect();
        entries.sort_unstable_by_key(|entry| entry.start);
        let mut reach = 0;
        for entry in &mut entries {
            reach = if entry.sized { reach.max(entry.end) } else { reach };
            entry.reach = reach;
        }
        SymbolTable { dynamic, tables: [exported, full], entries, stubs: OnceCell::new(), language: OnceCell::new() }
    }

    /// `strip -x` leaves a table, but only with what is exported anyway.
    pub fn is_complete(&self) -> bool {
        self.entries.iter().any(|entry| entry.table == FULL && self.raw(entry).st_bind() == elf::STB_LOCAL)
    }

    pub fn stubs(&self, elf: &Elf) -> &Stubs {
        self.stubs.get_or_init(|| {
            let no_extents = Extents::default();
            Stubs::read(elf, &self.dynamic, |address| Some(self.find(address, &|| &no_extents)?.raw_name))
        })
    }

    /// Fortran if any of the file is, which explains the underscore in `dgemm_`.
    pub fn language(&self) -> Language {
        *self.language.get_or_init(|| {
            let runtimes: [&[u8]; 4] = [b"libgfortran", b"libifcore", b"libflang", b"libFortranRuntime"];
            let is_runtime = |library: &[u8]| runtimes.iter().any(|runtime| library.starts_with(runtime));
            let full = &self.tables[FULL as usize];
            let files = full.entries.iter().filter(|symbol| symbol.st_type() == elf::STT_FILE);
            let mut suffixes = files.filter_map(|file| Some(full.name(file)?.rsplit_once('.')?.1));
            let is_source = |suffix: &str| {
                ["f", "for", "f77", "f90", "f95", "f03", "f08"].iter().any(|s| s.eq_ignore_ascii_case(suffix))
            };
            let mut symbols =
                self.entries.iter().filter_map(|entry| self.tables[entry.table as usize].name(self.raw(entry)));
            let is_fortran = self.dynamic.needed_libraries().any(is_runtime)
                || suffixes.any(is_source)
                || symbols.any(names::is_fortran);
            if is_fortran { Language::Fortran } else { Language::Other }
        })
    }

    pub fn find(&self, address: u64, extents: LazyExtents) -> Option<Symbol> {
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let mut enclosing = before.iter().rev().take_while(|entry| entry.reach > address);
        let start = match enclosing.find(|entry| entry.sized && entry.end > address) {
            Some(entry) => entry.start,
            None => self.owner_of_label(before.last()?.start, extents),
        };
        self.starting_at(start, extents).filter(|symbol| symbol.extent.contains(&address))
    }

    pub fn all(&self, extents: LazyExtents) -> Vec<Symbol> {
        let starts = self.entries.chunk_by(|a, b| a.start == b.start).map(|aliases| aliases[0].start);
        starts.filter_map(|start| self.find(start, extents).filter(|symbol| symbol.extent.start == start)).collect()
    }

    fn aliases(&self, start: u64) -> &[Entry] {
        let rest = &self.entries[self.entries.partition_point(|entry| entry.start < start)..];
        &rest[..rest.partition_point(|entry| entry.start == start)]
    }

    /// Assemblers keep the labels of loops as symbols. One inside a function's unwind entry belongs to that function.
    fn owner_of_label(&self, start: u64, extents: LazyExtents) -> u64 {
        if !self.aliases(start).iter().all(|entry| self.is_label(entry)) {
            return start;
        }
        let function = extents().around(start).map(|function| function.start);
        function.filter(|&function| !self.aliases(function).is_empty()).unwrap_or(start)
    }

    fn is_label(&self, entry: &Entry) -> bool {
        let symbol = self.raw(entry);
        !entry.sized && symbol.st_type() == elf::STT_NOTYPE && symbol.st_bind() == elf::STB_LOCAL
    }

    fn raw(&self, entry: &Entry) -> &'static Sym64<LE> {
        &self.tables[entry.table as usize].entries[entry.index as usize]
    }

    fn starting_at(&self, start: u64, extents: LazyExtents) -> Option<Symbol> {
        let aliases = self.aliases(start);
        let end = match aliases.iter().filter(|entry| entry.sized).map(|entry| entry.end).max() {
            Some(end) => end,
            None => self.end_without_size(aliases.first()?, extents())?,
        };
        let ranked = aliases.iter().filter_map(|entry| {
            let versioned = self.tables[entry.table as usize].name(self.raw(entry))?;
            let (name, version) = versioned.split_once('@').unwrap_or((versioned, "@"));
            let name = name.strip_prefix("__GI_").unwrap_or(name);
            let superseded = !version.starts_with('@')
                || (entry.table == EXPORTED && self.dynamic.is_superseded(entry.index as usize));
            let local = self.raw(entry).st_bind() == elf::STB_LOCAL;
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            Some((!entry.sized, local, superseded, underscores, name.len(), name))
        });
        let (_, local, .., raw_name) = ranked.min()?;
        Some(Symbol { raw_name, extent: start..end, global: !local })
    }

    /// Up to the next symbol, but never into a function that only the unwind table knows.
    fn end_without_size(&self, entry: &Entry, extents: &Extents) -> Option<u64> {
        if entry.reach > entry.start {
            return None;
        }
        let function = extents.around(entry.start);
        let owns_labels = function.as_ref().is_some_and(|function| function.start == entry.start);
        let limit = function.map(|function| function.end).or_else(|| extents.next_start(entry.start));
        let limit = limit.unwrap_or(u64::MAX).min(entry.end);
        let later = self.entries[self.entries.partition_point(|other| other.start <= entry.start)..].iter();
        let next = later.take_while(|other| other.start < limit).find(|other| !(owns_labels && self.is_label(other)));
        Some(next.map_or(limit, |next| next.start))
    }
}

fn functions(elf: &Elf, symbols: RawSymbols, table: u8) -> impl Iterator<Item = Entry> {
    symbols.entries.iter().zip(0..).filter_map(move |(symbol, index)| {
        let (start, size, section) = (symbol.st_value.get(LE), symbol.st_size.get(LE), symbol.st_shndx.get(LE));
        if section == elf::SHN_UNDEF || section == elf::SHN_ABS {
            return None;
        }
        let code = || elf.code_section(section.0.into()).filter(|code| code.contains(&start));
        let code_segment_end = || elf.bytes_at(start).map(|rest| start.saturating_add(rest.len() as u64));
        let end = match symbol.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC if size > 0 => start.checked_add(size)?,
            elf::STT_FUNC | elf::STT_GNU_IFUNC => code().map(|code| code.end).or_else(code_segment_end)?,
            // Names such as `$x` only tell Arm disassemblers where code begins.
            elf::STT_NOTYPE if symbols.name(symbol)?.starts_with('$') => return None,
            elf::STT_NOTYPE if size > 0 => code().and(start.checked_add(size))?,
            elf::STT_NOTYPE => code()?.end,
            _ => return None,
        };
        Some(Entry { start, end, reach: 0, index, table, sized: size > 0 })
    })
}
