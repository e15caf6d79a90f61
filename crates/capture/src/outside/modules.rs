//! The modules of a process, from the kernel's list of its mappings.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use walk::Memory;
use walk::arch::PAGE;
use walk::elf::{self, Header};
use walk::record::{LoadHeader, Span};

use crate::process::procfs::{Mapping, Mappings, Status};
use crate::{ProcessMemory, sys};

/// The size of the code stays the same when a library takes the place of one as large.
const READ_EVERY_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Modules {
    mappings: Mappings,
    /// The inode of each module, by its start.
    inodes: FxHashMap<u64, u64>,
    code_size: [u32; 2],
    due_ns: u64,
}

impl Modules {
    /// All modules, if they may have changed since the last call. Reading the list holds up the process's `mmap`.
    pub fn changed(
        &mut self,
        memory: ProcessMemory,
        known: &FxHashMap<u64, LoadHeader>,
    ) -> Option<Vec<(LoadHeader, PathBuf)>> {
        let (status, now_ns) = (Status::of(memory.pid)?, sys::now_ns());
        let code_size = ["VmExe", "VmLib"].map(|name| status.number(name));
        let has_changed = std::mem::replace(&mut self.code_size, code_size) != code_size;
        (has_changed || now_ns >= self.due_ns).then_some(())?;
        // A library may be half mapped right now, so a change is followed by a second look.
        self.due_ns = if has_changed { 0 } else { now_ns + READ_EVERY_NS };

        self.mappings = Mappings::of(memory.pid);
        let (memory, before) = (memory.snapshot(), std::mem::take(&mut self.inodes));
        let is_first = |mapping: &&Mapping| {
            let is_file =
                mapping.inode != 0 && !mapping.path.starts_with("/dev") || mapping.path.starts_with("/dev/shm");
            mapping.offset == 0 && (is_file || mapping.path.as_os_str() == "[vdso]")
        };
        let found = self.mappings.0.iter().filter(is_first).filter_map(|first| {
            let start = first.addresses.start;
            let same = known.get(&start).filter(|_| before.get(&start) == Some(&first.inode));
            let header = same.copied().or_else(|| survey(&memory, &self.mappings, first))?;
            self.inodes.insert(start, first.inode);
            Some((header, first.path.clone()))
        });
        // A process that has ended has none.
        Some(found.collect()).filter(|found: &Vec<_>| !found.is_empty())
    }

    pub fn end_of_mapping(&mut self, memory: ProcessMemory, address: u64) -> Option<u64> {
        if self.mappings.at(address).is_none() {
            self.mappings = Mappings::of(memory.pid);
        }
        self.mappings.at(address).map(|mapping| mapping.addresses.end)
    }
}

/// Nothing unless the file is loaded as a program, segment by segment. Data files are not touched.
fn survey(memory: &impl Memory, mappings: &Mappings, first: &Mapping) -> Option<LoadHeader> {
    let start = first.addresses.start;
    let mut later = mappings.0.iter().skip_while(|other| other.addresses.start <= start).take(2);
    (first.inode == 0 || later.any(|other| other.inode == first.inode)).then_some(())?;

    let segments = Header::read(memory, start)?.segments(start);
    let extent = segments.extent(memory)?;
    let bias = start.wrapping_sub(extent.start & !(PAGE - 1));
    let last = segments.iter(memory).filter(|segment| segment.kind == elf::LOAD && segment.file_size > 0).last()?;
    let address = last.address.wrapping_add(bias);
    mappings.at(address).filter(|holder| {
        let is_apart = last.offset == 0 || holder.addresses != first.addresses;
        is_apart && holder.inode == first.inode && holder.offset + (address - holder.addresses.start) == last.offset
    })?;
    Some(LoadHeader {
        bias,
        start: extent.start.wrapping_add(bias),
        end: extent.end.wrapping_add(bias),
        identity: segments.identity(memory, |segment| segment.address.wrapping_add(bias))?,
        keepsake: Span::default(),
    })
}
