//! Where functions begin and end according to `.eh_frame`, which stripping leaves alone.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use object::LittleEndian as LE;
use object::read::elf::{ProgramHeader, SectionHeader};

use super::elf::Elf;

pub struct Extents {
    ascending: Vec<Range<u64>>,
}

impl Extents {
    pub fn read(elf: &Elf) -> Extents {
        let (address, bytes) = eh_frame(elf).unwrap_or_default();
        let section = EhFrame::new(bytes, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut entries = section.entries(&bases);
        let mut ascending = Vec::new();
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
                && function.initial_address() < function.end_address()
            {
                ascending.push(function.initial_address()..function.end_address());
            }
        }
        ascending.sort_unstable_by_key(|extent| extent.start);
        Extents { ascending }
    }

    pub fn all(&self) -> &[Range<u64>] {
        &self.ascending
    }

    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        self.ascending[..self.count_up_to(address)].last().filter(|extent| extent.contains(&address)).cloned()
    }

    pub fn next_start(&self, address: u64) -> Option<u64> {
        self.ascending.get(self.count_up_to(address)).map(|extent| extent.start)
    }

    fn count_up_to(&self, address: u64) -> usize {
        self.ascending.partition_point(|extent| extent.start <= address)
    }
}

fn eh_frame(elf: &Elf) -> Option<(u64, &'static [u8])> {
    if let Some(section) = elf.section(".eh_frame") {
        return Some((section.sh_addr(LE), section.data(LE, elf.bytes).ok()?));
    }
    let index = elf.segments(object::elf::PT_GNU_EH_FRAME).next()?.p_vaddr(LE);
    let bases = BaseAddresses::default().set_eh_frame_hdr(index);
    let address =
        EhFrameHdr::new(elf.bytes_at(index)?, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
    Some((address, elf.bytes_at(address)?))
}
