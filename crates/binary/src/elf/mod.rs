//! The parts of an ELF file. A part that is missing or damaged reads as empty.
//!
//! The `object` crate parses the headers. Its own `File` refuses the whole file if any table is damaged, and an image that
//! was copied from a process's memory has no sections at all, so each part is asked for on its own here.
//! Code that has no heap, or that reads a loaded image in place, uses [`walk::elf`] instead.

mod code;
mod compressed;
mod dynamic;
mod pointers;
mod section_cache;

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use protocol::arch::Cpu;

pub use dynamic::Dynamic;
pub use pointers::Pointers;
pub use section_cache::{Owner, SectionStore};

pub type Section = SectionHeader64<LE>;
pub type Segment = ProgramHeader64<LE>;

#[derive(Clone, Copy, Default)]
pub struct Elf {
    pub bytes: &'static [u8],
    pub cpu: Cpu,
    /// The address of the first instruction, or 0.
    pub entry: u64,
    segments: &'static [Segment],
    sections: SectionTable<'static, FileHeader64<LE>>,
}

/// A table of symbols with its strings.
#[derive(Clone, Copy, Default)]
pub struct RawSymbols {
    pub entries: &'static [Sym64<LE>],
    pub strings: &'static [u8],
}

impl RawSymbols {
    pub fn name(&self, symbol: &Sym64<LE>) -> Option<&'static str> {
        let bytes = until_nul(self.strings.get(symbol.st_name.get(LE) as usize..)?)?;
        std::str::from_utf8(bytes).ok().filter(|name| !name.is_empty())
    }
}

pub fn until_nul(bytes: &[u8]) -> Option<&[u8]> {
    Some(&bytes[..memchr::memchr(0, bytes)?])
}

impl Elf {
    pub fn parse(bytes: &'static [u8]) -> Elf {
        let header = FileHeader64::<LE>::parse(bytes).ok().filter(|header| header.endian().is_ok());
        let Some((header, cpu)) = header.and_then(|it| Some((it, Cpu::of_elf_machine(it.e_machine(LE).0)?))) else {
            return Elf::default();
        };
        Elf {
            bytes,
            cpu,
            entry: header.e_entry(LE),
            segments: header.program_headers(LE, bytes).unwrap_or_default(),
            sections: header.sections(LE, bytes).unwrap_or_default(),
        }
    }

    pub fn section(&self, name: &str) -> Option<&'static Section> {
        let (_, section) = self.sections.section_by_name(LE, name.as_bytes())?;
        (section.sh_type(LE) != elf::SHT_NOBITS).then_some(section)
    }

    pub fn section_bytes(&self, name: &str) -> Option<&'static [u8]> {
        self.section(name)?.data(LE, self.bytes).ok()
    }

    /// The addresses of the section with this index, if it holds code.
    pub fn code_section(&self, index: usize) -> Option<Range<u64>> {
        let section = self.sections.iter().as_slice().get(index)?;
        let start = section.sh_addr(LE);
        section.sh_flags(LE).contains(elf::SHF_EXECINSTR).then(|| start..start.saturating_add(section.sh_size(LE)))
    }

    pub fn segments(&self, kind: elf::ProgramType) -> impl Iterator<Item = &'static Segment> + use<> {
        self.segments.iter().filter(move |segment| segment.p_type(LE) == kind)
    }

    /// What the file holds from `address` to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&'static [u8]> {
        self.segments(elf::PT_LOAD).find_map(|segment| self.rest_of(segment, address))
    }

    fn rest_of(&self, segment: &Segment, address: u64) -> Option<&'static [u8]> {
        let skip = address.checked_sub(segment.p_vaddr(LE)).filter(|&skip| skip < segment.p_filesz(LE))?;
        let rest = self.bytes.get(segment.p_offset(LE).checked_add(skip)? as usize..)?;
        Some(&rest[..rest.len().min((segment.p_filesz(LE) - skip) as usize)])
    }

    /// The address and the bytes of each segment that is loaded and never written.
    pub fn read_only_segments(&self) -> impl Iterator<Item = (u64, &'static [u8])> {
        let fixed = self.segments(elf::PT_LOAD).filter(|segment| !segment.p_flags(LE).contains(elf::PF_W));
        fixed.filter_map(|segment| Some((segment.p_vaddr(LE), self.rest_of(segment, segment.p_vaddr(LE))?)))
    }

    /// The addresses from the first loaded byte to the last.
    pub fn extent(&self) -> Range<u64> {
        let loaded = self.segments(elf::PT_LOAD);
        let ranges = loaded.map(|one| one.p_vaddr(LE)..one.p_vaddr(LE).saturating_add(one.p_memsz(LE)));
        ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default()
    }

    /// Whether it is a program, linked dynamically or statically, rather than a library.
    pub fn is_executable(&self) -> bool {
        let has = |kind| self.segments(kind).next().is_some();
        has(elf::PT_INTERP) || if has(elf::PT_DYNAMIC) { Dynamic::read(self).is_pie() } else { self.entry != 0 }
    }

    /// Whether Go's linker wrote it. It may have C code too.
    pub fn is_go(&self) -> bool {
        self.section(".go.buildinfo").or_else(|| self.section(".note.go.buildid")).is_some()
    }

    pub fn symbols(&self, kind: elf::SectionType) -> Option<RawSymbols> {
        let table = self.sections.symbols(LE, self.bytes, kind).ok().filter(|table| !table.is_empty())?;
        let strings = self.sections.section(table.string_section()).ok()?.data(LE, self.bytes).ok()?;
        Some(RawSymbols { entries: table.symbols(), strings })
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        // A debug file's program headers describe the original, so its sections come first.
        let in_sections = self.sections.iter().filter_map(|section| section.notes(LE, self.bytes).ok()?);
        let in_segments = self.segments.iter().filter_map(|segment| segment.notes(LE, self.bytes).ok()?);
        let mut notes = in_sections.chain(in_segments).flat_map(|notes| notes.map_while(Result::ok));
        let note = notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?;
        Some(note.desc())
    }

    pub fn has_lines(&self) -> bool {
        self.section(".debug_line").or_else(|| self.section(".zdebug_line")).is_some()
    }
}
