//! What the loader takes from an ELF file, by the addresses that the file states.

use std::ops::Range;

use walk::elf::{self, Segment, Segments};

pub struct Contents {
    pub bytes: &'static [u8],
    segments: Vec<Segment>,
}

impl Contents {
    pub fn new(bytes: &'static [u8]) -> Self {
        Self { bytes, segments: Segments::of_file(&bytes).map_or_else(Vec::new, |table| table.iter(&bytes).collect()) }
    }

    /// From `address` to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&'static [u8]> {
        self.segments.iter().find_map(|segment| self.rest_of(segment, address))
    }

    pub fn code_at(&self, address: u64) -> Option<&'static [u8]> {
        let mut executable = self.segments.iter().filter(|segment| segment.flags & elf::EXECUTABLE != 0);
        executable.find_map(|segment| self.rest_of(segment, address))
    }

    pub fn code(&self, extent: &Range<u64>) -> Option<&'static [u8]> {
        self.code_at(extent.start)?.get(..extent.end.checked_sub(extent.start)? as usize)
    }

    pub fn extent(&self) -> Range<u64> {
        Segments::of_file(&self.bytes).and_then(|table| table.extent(&self.bytes)).unwrap_or_default()
    }

    pub fn is_executable(&self) -> bool {
        self.segment(elf::INTERPRETER).is_some() || self.is_static_executable()
    }

    fn is_static_executable(&self) -> bool {
        use object::elf::{DF_1_PIE, DT_FLAGS_1};
        let Some(dynamic) = self.segment(elf::DYNAMIC) else {
            return elf::Header::read(&self.bytes, 0).is_some_and(|header| header.entry != 0);
        };
        let entry = |index: u64| walk::Memory::value::<[u64; 2]>(&self.bytes, dynamic.offset.wrapping_add(16 * index));
        let mut entries = (0..dynamic.file_size / 16).map_while(entry);
        entries.any(|[tag, value]| tag == DT_FLAGS_1.0 as u64 && value & DF_1_PIE.0 != 0)
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        let place = Segments::of_file(&self.bytes)?.build_id(&self.bytes, |segment| segment.offset)?;
        self.bytes.get(place.start as usize..place.end as usize)
    }

    pub fn segment(&self, kind: u32) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    fn rest_of(&self, segment: &Segment, address: u64) -> Option<&'static [u8]> {
        let end = segment.offset.saturating_add(segment.file_size).min(self.bytes.len() as u64);
        self.bytes.get(segment.offset_of(address)? as usize..end as usize)
    }
}
