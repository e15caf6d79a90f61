//! The modules of a process, from the kernel's list of its mappings.

use std::path::PathBuf;

use protocol::record::{LoadHeader, Span};
use rustc_hash::FxHashMap;
use walk::Memory;
use walk::elf::{self, Header};

use crate::process::procfs::{Mapping, Mappings, Status};
use crate::{ProcessMemory, sys};

/// The size of the code stays the same when a library takes the place of one as large.
const READ_EVERY_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Modules {
    mappings: Mappings,
    /// The inode of each module, by its start.
    inodes: FxHashMap<u64, u64>,
    /// When each piece of a file's code that belongs to no module was first seen, by its start.
    strays: FxHashMap<u64, u64>,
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
        let found: Vec<_> = found.collect();
        self.due_ns = if self.is_loading(&found, now_ns) { 0 } else { now_ns + READ_EVERY_NS };
        // A process that has ended has none.
        Some(found).filter(|found| !found.is_empty())
    }

    /// Whether a library seems half mapped. Its last segments will not change the size of the code.
    fn is_loading(&mut self, found: &[(LoadHeader, PathBuf)], now_ns: u64) -> bool {
        let before = std::mem::take(&mut self.strays);
        let code = self.mappings.0.iter().filter(|mapping| mapping.is_code && mapping.inode != 0);
        let is_stray = |start: &u64| {
            found.iter().all(|(header, _)| !(header.start & !(sys::page_bytes() - 1)..header.end).contains(start))
        };
        let strays = code.map(|mapping| mapping.addresses.start).filter(is_stray);
        self.strays.extend(strays.map(|start| (start, before.get(&start).copied().unwrap_or(now_ns))));
        self.strays.values().any(|&seen_ns| now_ns - seen_ns < READ_EVERY_NS)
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
    let bias = start.wrapping_sub(extent.start & !(sys::page_bytes() - 1));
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
        backup_mapping: Span::default(),
    })
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_library_is_found_however_often_it_was_seen_half_mapped() {
        let (bytes, file) = (std::fs::read("/proc/self/exe").unwrap(), std::fs::File::open("/proc/self/exe").unwrap());
        let (bytes, memory) = (bytes.as_slice(), ProcessMemory { pid: std::process::id() });
        let segments = elf::Segments::of_file(&bytes).unwrap();
        let map = |address: u64, len: u64, rights, flags, offset: u64| {
            let (flags, file) = (libc::MAP_PRIVATE | flags, file.as_raw_fd());
            // SAFETY: a fixed address lies within the first mapping, which nothing else uses.
            unsafe { libc::mmap(address as _, len as usize, rights, flags, file, offset as i64) as u64 }
        };
        let start = map(0, segments.extent(&bytes).unwrap().end, libc::PROT_READ, 0, 0);
        let mut modules = Modules::default();
        let mut is_found = || {
            let found = modules.changed(memory, &FxHashMap::default()).unwrap_or_default();
            found.iter().any(|(header, _)| header.start == start)
        };
        let mut was_found = false;
        for segment in segments.iter(&bytes).filter(|segment| segment.kind == elf::LOAD) {
            assert!(!was_found && !is_found() && !is_found());
            let rights = libc::PROT_READ | if segment.flags & elf::EXECUTABLE != 0 { libc::PROT_EXEC } else { 0 };
            let skew = segment.address % sys::page_bytes();
            map(
                start + segment.address - skew,
                segment.file_size + skew,
                rights,
                libc::MAP_FIXED,
                segment.offset - skew,
            );
            was_found = is_found();
        }
        assert!(was_found);
    }
}
