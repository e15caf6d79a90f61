//! What the loader reads. It is found through the program headers, so it is there in an image copied from memory too.

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, Rela64, Sym64};
use object::pod::{self, Pod};
use object::read::elf::{GnuHashTable, HashTable, ProgramHeader};
use protocol::arch::SMALLEST_PAGE;

use super::{Elf, RawSymbols, until_nul};

pub struct Dynamic {
    elf: Elf,
    entries: &'static [Dyn64<LE>],
    /// What glibc has added to the addresses in `entries`, if this image was loaded.
    pub bias: u64,
}

impl Dynamic {
    pub fn read(elf: &Elf) -> Dynamic {
        let entries = elf.segments(elf::PT_DYNAMIC).find_map(|segment| segment.dynamic(LE, elf.bytes).ok()?);
        let mut dynamic = Dynamic { elf: *elf, entries: entries.unwrap_or_default(), bias: 0 };
        dynamic.bias = dynamic.find_bias().unwrap_or(0);
        dynamic
    }

    pub fn symbols(&self) -> Option<RawSymbols> {
        self.elf.symbols(elf::SHT_DYNSYM).or_else(|| {
            let gnu_count = || {
                let table = GnuHashTable::<FileHeader64<LE>>::parse(LE, self.table(elf::DT_GNU_HASH)?).ok()?;
                Some(table.symbol_table_length(LE).unwrap_or(table.symbol_base()))
            };
            let classic =
                self.table(elf::DT_HASH).and_then(|bytes| HashTable::<FileHeader64<LE>>::parse(LE, bytes).ok());
            let count = classic.map(|table| table.symbol_table_length()).or_else(gnu_count)?;
            let entries = array(self.table(elf::DT_SYMTAB)?, count as usize)?;
            Some(RawSymbols { entries, strings: self.table(elf::DT_STRTAB)? })
        })
    }

    /// Whether the symbol with this index is an old version, kept for programs that were linked long ago.
    pub fn is_superseded(&self, index: usize) -> bool {
        self.table(elf::DT_VERSYM).and_then(|versions| versions.get(2 * index + 1)).is_some_and(|high| high & 0x80 != 0)
    }

    pub fn relocations(&self) -> impl Iterator<Item = &'static Rela64<LE>> + use<> {
        self.relocation_table(elf::DT_RELA, elf::DT_RELASZ).unwrap_or_default().iter().chain(self.stub_relocations())
    }

    pub fn stub_relocations(&self) -> &'static [Rela64<LE>] {
        self.relocation_table(elf::DT_JMPREL, elf::DT_PLTRELSZ).unwrap_or_default()
    }

    fn relocation_table(&self, table: elf::DynamicTag, size: elf::DynamicTag) -> Option<&'static [Rela64<LE>]> {
        array(self.table(table)?, self.value(size)? as usize / size_of::<Rela64<LE>>())
    }

    /// Whether the linker marked it as a position-independent executable.
    pub fn is_pie(&self) -> bool {
        self.value(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
    }

    pub fn needed_libraries(&self) -> impl Iterator<Item = &'static [u8]> {
        self.values(elf::DT_NEEDED).filter_map(|name| until_nul(self.table(elf::DT_STRTAB)?.get(name as usize..)?))
    }

    fn values(&self, tag: elf::DynamicTag) -> impl Iterator<Item = u64> {
        let entries = self.entries.iter().take_while(|entry| entry.d_tag.get(LE) != elf::DT_NULL);
        entries.filter(move |entry| entry.d_tag.get(LE) == tag).map(|entry| entry.d_val.get(LE))
    }

    fn value(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.values(tag).next()
    }

    fn table(&self, tag: elf::DynamicTag) -> Option<&'static [u8]> {
        self.elf.bytes_at(self.value(tag)?.wrapping_sub(self.bias))
    }

    /// The bias is whole pages, so try the symbol table on each page until it and its strings look right.
    fn find_bias(&self) -> Option<u64> {
        let (symbols, strings) = (self.value(elf::DT_SYMTAB)?, self.value(elf::DT_STRTAB)?);
        if self.elf.bytes_at(symbols).is_some() {
            return None;
        }
        let strings_size = self.value(elf::DT_STRSZ)? as usize;
        let fits = |bias: u64| {
            let (null, rest) =
                self.elf.bytes_at(symbols.wrapping_sub(bias))?.split_at_checked(size_of::<Sym64<LE>>())?;
            let strings = self.elf.bytes_at(strings.wrapping_sub(bias))?.get(..strings_size)?;
            let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
            Some(is_zero(null) && !is_zero(rest.get(..null.len())?) && matches!(strings, [0, 1..=255, .., 1..=255, 0]))
        };
        let pages = self.elf.segments(elf::PT_LOAD).flat_map(|segment| {
            let (start, size) = (segment.p_vaddr(LE), segment.p_filesz(LE).min(self.elf.bytes.len() as u64));
            start / SMALLEST_PAGE..=start.saturating_add(size) / SMALLEST_PAGE
        });
        pages
            .map(|page| (symbols / SMALLEST_PAGE).wrapping_sub(page).wrapping_mul(SMALLEST_PAGE))
            .find(|&bias| fits(bias) == Some(true))
    }
}

fn array<T: Pod>(bytes: &'static [u8], count: usize) -> Option<&'static [T]> {
    Some(pod::slice_from_bytes(bytes, count).ok()?.0)
}
