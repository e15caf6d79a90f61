//! A file's writable data as words, with the pointers that the loader would have put there.

use binary::elf::{Dynamic, Elf};
use binary::symbols::Extents;
use object::LittleEndian as LE;
use object::elf::{self, PF_W};
use object::read::elf::ProgramHeader;

/// Stands for a pointer into another file.
const IMPORTED: u64 = u64::MAX - 1;

pub struct Data<'a> {
    elf: &'a Elf,
    extents: &'a Extents,
    /// The address of each segment, and its words.
    segments: Vec<(u64, Vec<u64>)>,
}

impl<'a> Data<'a> {
    pub fn read(elf: &'a Elf, extents: &'a Extents) -> Self {
        let dynamic = Dynamic::read(elf);
        let writable = elf.segments(elf::PT_LOAD).filter(|segment| segment.p_flags(LE).contains(PF_W));
        let segments = writable.filter_map(|segment| {
            let start = segment.p_vaddr(LE).checked_next_multiple_of(8)?;
            let words = elf.bytes_at(start)?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            Some((start, words.map(|word| word.checked_sub(dynamic.bias).unwrap_or(word)).collect()))
        });
        let mut data = Data { elf, extents, segments: segments.collect() };

        let symbols = dynamic.symbols().unwrap_or_default();
        for relocation in dynamic.relocations() {
            let addend = relocation.r_addend.get(LE) as u64;
            let value = match (relocation.r_sym(LE, false), symbols.entries) {
                (0, _) => addend,
                (index, symbols) => match symbols.get(index as usize) {
                    Some(symbol) if symbol.st_shndx.get(LE) != elf::SHN_UNDEF => {
                        symbol.st_value.get(LE).wrapping_add(addend)
                    }
                    _ => IMPORTED,
                },
            };
            if let Some((segment, index)) = data.position(relocation.r_offset.get(LE)) {
                data.segments[segment].1[index] = value;
            }
        }
        data
    }

    pub fn segments(&self) -> impl Iterator<Item = (u64, &[u64])> {
        self.segments.iter().map(|(start, words)| (*start, words.as_slice()))
    }

    /// The words from `address` to the end of its segment.
    pub fn words_at(&self, address: u64) -> &[u64] {
        self.position(address).map_or(&[], |(segment, index)| &self.segments[segment].1[index..])
    }

    pub fn name_at(&self, address: u64) -> Option<&'static str> {
        dotted_name(self.elf.bytes_at(address).filter(|_| address != 0)?)
    }

    pub fn is_function(&self, address: u64) -> bool {
        self.extents.around(address).is_some_and(|function| function.start == address)
    }

    /// Whether a field for a function could hold this. An executable points to its stubs for imported ones.
    pub fn may_be_function(&self, word: u64) -> bool {
        word == 0 || word == IMPORTED || self.extents.around(word).is_some()
    }

    pub fn may_be_pointer(&self, word: u64) -> bool {
        let holds = |start: u64, size| word.wrapping_sub(start) < size;
        let mut segments = self.elf.segments(elf::PT_LOAD);
        word == 0 || word == IMPORTED || segments.any(|segment| holds(segment.p_vaddr(LE), segment.p_memsz(LE)))
    }

    fn position(&self, address: u64) -> Option<(usize, usize)> {
        self.segments.iter().enumerate().find_map(|(segment, (start, words))| {
            let index = (address.checked_sub(*start)? / 8) as usize;
            (address.is_multiple_of(8) && index < words.len()).then_some((segment, index))
        })
    }
}

/// The C string at the start of `bytes`, if it is made of identifiers and dots.
pub fn dotted_name(bytes: &[u8]) -> Option<&str> {
    const LONGEST: usize = 512;
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte) || !byte.is_ascii();
    let length = bytes.iter().take(LONGEST).position(|byte| !is_part(byte)).filter(|&length| bytes[length] == 0)?;
    let name = std::str::from_utf8(&bytes[..length]).ok()?;
    name.split('.').all(|part| part.starts_with(|first: char| first == '_' || first.is_alphabetic())).then_some(name)
}
