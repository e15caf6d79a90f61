//! The pointers within a file, as the loader would leave them if it added no bias.

use object::LittleEndian as LE;
use object::elf::Rela64;

use super::{Dynamic, Elf};

pub struct Pointers {
    elf: Elf,
    /// Those that only add the load address, ascending.
    relocations: Vec<&'static Rela64<LE>>,
}

impl Pointers {
    pub fn read(elf: &Elf) -> Self {
        let relocations = Dynamic::read(elf).relocations().filter(|entry| entry.r_sym(LE, false) == 0);
        let mut relocations: Vec<_> = relocations.collect();
        relocations.sort_unstable_by_key(|entry| entry.r_offset.get(LE));
        Self { elf: *elf, relocations }
    }

    /// The addresses that the relocations hold. Packed ones are not among them.
    pub fn targets(&self) -> impl Iterator<Item = u64> {
        self.relocations.iter().map(|entry| entry.r_addend.get(LE) as u64)
    }

    /// The one that is stored at `address`, unless it is null. Some linkers put it only in a relocation, and packed
    /// relocations leave it only in the file.
    pub fn at(&self, address: u64) -> Option<u64> {
        let pointer = match self.relocations.binary_search_by_key(&address, |entry| entry.r_offset.get(LE)) {
            Ok(index) => self.relocations[index].r_addend.get(LE) as u64,
            Err(_) => u64::from_le_bytes(*self.elf.bytes_at(address)?.first_chunk()?),
        };
        (pointer != 0).then_some(pointer)
    }
}
