//! ELF program headers, read alike from a file and from a loaded image.
//!
//! The `object` crate wants its input as one slice. This reads through [`Memory`], where any read may fail, so it serves the
//! agent in a signal handler and readers of another process. A file that is at hand as a whole is `binary::elf`'s job.

use core::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Memory, hash};
use protocol::arch::ELF_MACHINE;

pub const LOAD: u32 = 1;
pub const DYNAMIC: u32 = 2;
pub const INTERPRETER: u32 = 3;
pub const NOTE: u32 = 4;
pub const PROGRAM_HEADERS: u32 = 6;
pub const EH_FRAME_HEADER: u32 = 0x6474_e550;
pub const EXECUTABLE: u32 = 1;
pub const WRITABLE: u32 = 2;

pub const MAGIC: [u8; 4] = *b"\x7fELF";
const CLASS_64: u8 = 2;
const BUILD_ID_NOTE: u32 = 3;
/// Without a build id, this much code tells two files apart.
const IDENTIFYING_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    magic: [u8; 4],
    class: u8,
    _identification: [u8; 11],
    _kind: u16,
    machine: u16,
    _version: u32,
    pub entry: u64,
    program_headers: u64,
    pub section_headers: u64,
    _flags: u32,
    _header_size: u16,
    program_header_size: u16,
    program_header_count: u16,
    _section_header_size: u16,
    pub section_header_count: u16,
    pub section_names: u16,
}

impl Header {
    /// The header at `address`, if it is one for this kind of processor.
    pub fn read(memory: &impl Memory, address: u64) -> Option<Self> {
        memory.value(address).filter(|h: &Self| h.magic == MAGIC && h.class == CLASS_64 && h.machine == ELF_MACHINE)
    }

    pub fn set_segments(&mut self, offset: u64, count: u16) {
        (self.program_headers, self.program_header_count) = (offset, count);
        self.program_header_size = size_of::<Segment>() as u16;
    }

    /// `address` is this header's own.
    pub fn segments(&self, address: u64) -> Segments {
        Segments { address: address.wrapping_add(self.program_headers), count: self.program_header_count }
    }
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    _physical_address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    _alignment: u64,
}

impl Segment {
    pub fn loaded(flags: u32, offset: u64, address: u64, len: u64) -> Self {
        Self {
            kind: LOAD,
            flags,
            offset,
            address,
            _physical_address: 0,
            file_size: len,
            memory_size: len,
            _alignment: 1,
        }
    }

    /// The file offset of an address, if this segment loads it from the file.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let within = address.checked_sub(self.address).filter(|&n| self.kind == LOAD && n < self.file_size)?;
        self.offset.checked_add(within)
    }
}

/// A file, and what a process added to the addresses in it when loading it.
#[derive(Clone, Copy)]
pub struct Image {
    pub bytes: &'static [u8],
    pub bias: u64,
}

/// A table of program headers.
#[derive(Clone, Copy)]
pub struct Segments {
    pub address: u64,
    pub count: u16,
}

impl Segments {
    pub fn of_file(file: &impl Memory) -> Option<Self> {
        Header::read(file, 0).map(|header| header.segments(0))
    }

    pub fn iter(self, memory: &impl Memory) -> impl Iterator<Item = Segment> {
        let size = size_of::<Segment>() as u64;
        (0..u64::from(self.count)).map_while(move |index| memory.value(self.address.wrapping_add(index * size)))
    }

    /// The stated addresses from the first loaded byte to the last.
    pub fn extent(self, memory: &impl Memory) -> Option<Range<u64>> {
        let loaded = self.iter(memory).filter(|segment| segment.kind == LOAD);
        let ranges = loaded.map(|segment| segment.address..segment.address.saturating_add(segment.memory_size));
        ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
    }

    /// Where the build id's bytes are. `locate` gives the place of a segment in `memory`.
    pub fn build_id(self, memory: &impl Memory, locate: impl Fn(&Segment) -> u64) -> Option<Range<u64>> {
        self.iter(memory).filter(|segment| segment.kind == NOTE).find_map(|segment| {
            let mut note = locate(&segment);
            let end = note.checked_add(segment.file_size.min(IDENTIFYING_BYTES))?;
            while note < end {
                let [name_len, len, kind, name]: [u32; 4] = memory.value(note)?;
                let start = note.checked_add(12 + u64::from(name_len).next_multiple_of(4))?;
                if kind == BUILD_ID_NOTE && name.to_ne_bytes() == *b"GNU\0" && len <= 64 {
                    return Some(start..start.checked_add(len.into())?);
                }
                note = start.checked_add(u64::from(len).next_multiple_of(4))?;
            }
            None
        })
    }

    /// A number that a file shares with its loaded image, and that another build at the same path does not.
    pub fn identity(self, memory: &impl Memory, locate: impl Fn(&Segment) -> u64) -> Option<u64> {
        let mut loaded = self.iter(memory).filter(|segment| segment.kind == LOAD);
        let layout = self.extent(memory)?.end;
        if let Some(id) = self.build_id(memory, &locate) {
            return hash::memory(layout, memory, id.start, id.end - id.start);
        }
        loaded.try_fold(layout, |seed, segment| match segment.flags & WRITABLE {
            0 => hash::memory(seed, memory, locate(&segment), segment.file_size.min(IDENTIFYING_BYTES)),
            _ => Some(seed),
        })
    }
}
