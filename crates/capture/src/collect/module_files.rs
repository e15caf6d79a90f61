//! Getting hold of the very file that a process has loaded, whatever has happened to its path since.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use binary::recent::Recent;
use protocol::record::LoadHeader;
use runtimes::locate::Host;
use walk::Memory;
use walk::elf::{self, Header, Segments};
use zerocopy::IntoBytes;

use crate::process::procfs::{Mapping, Mappings};
use crate::{ProcessMemory, TargetFiles, mapped, spill};

/// A small file that changed this recently may be overwritten in place next, so it is copied instead of mapped.
const RECENT_SECONDS: i64 = 600;
const SMALL_BYTES: u64 = 4 << 20;
/// After a fresh install every library is that recent. Past this sum only tiny ones are copied, since a program may make
/// more of those than a process can map.
const ALL_COPIES_BYTES: u64 = 32 << 20;
const TINY_BYTES: u64 = 128 << 10;
const FILES_KEPT: usize = 2048;
/// The most that is read out of a process for one module.
const MAX_IMAGE_BYTES: u64 = 512 << 20;

pub struct ModuleFile {
    pub path: PathBuf,
    pub bytes: Option<&'static [u8]>,
    pub may_be_interpreter: bool,
    pub may_have_jit_list: bool,
}

#[derive(Default)]
pub struct ModuleFiles {
    by_identity_and_path: Recent<(u64, PathBuf), ModuleFile, FILES_KEPT>,
    copied_bytes: u64,
}

impl ModuleFiles {
    pub fn find(
        &mut self,
        memory: ProcessMemory,
        files: &TargetFiles,
        header: &LoadHeader,
        path: &Path,
    ) -> &mut ModuleFile {
        let unread =
            || ModuleFile { path: path.to_owned(), bytes: None, may_be_interpreter: true, may_have_jit_list: true };
        let file = self.by_identity_and_path.get_or_insert_with((header.identity, path.to_owned()), unread);
        if file.bytes.is_none() {
            let search = Search { memory, files, header };
            (file.path, file.bytes) = search.run(path, &mut self.copied_bytes);
            if file.bytes.is_none() {
                log::debug!("found no file for {} of process {}", path.display(), memory.pid);
            }
        }
        file
    }
}

struct Search<'a> {
    memory: ProcessMemory,
    files: &'a TargetFiles,
    header: &'a LoadHeader,
}

impl Search<'_> {
    fn run(&self, path: &Path, copied_bytes: &mut u64) -> (PathBuf, Option<&'static [u8]>) {
        if path.is_relative() {
            return ("[vdso]".into(), mapped::own_vdso().filter(|bytes| self.is_it(bytes)));
        }
        let mut open = |path: &Path| self.read_file(self.files.open_in_our_root(path).ok()?, copied_bytes);
        if let Some(bytes) = open(path) {
            return (fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), Some(bytes));
        }
        // The process may have moved to another folder since, or have other mounts than we do.
        let process = PathBuf::from(format!("/proc/{}", self.memory.pid));
        let mapping = self.mapping_at(self.header.start).filter(|mapping| mapping.path.is_absolute());
        let inside = |path: &Path| process.join("root").join(path.strip_prefix("/").unwrap_or(path));
        // Only root may follow it, also to a file that has been deleted.
        let link = |Mapping { addresses, .. }: &Mapping| {
            process.join(format!("map_files/{:x}-{:x}", addresses.start, addresses.end))
        };
        let (link, mapped_path) = (mapping.as_ref().map(link), mapping.map(|mapping| mapping.path));
        let mut candidates =
            [mapped_path.as_deref().map(inside), Some(inside(path)), Some(process.join("exe")), link].into_iter();
        let bytes = candidates.find_map(|candidate| open(&candidate?));
        let bytes = bytes.or_else(|| self.keep(self.backup_mapping())).or_else(|| self.keep(self.loaded_image()?));
        (mapped_path.filter(|_| bytes.is_some()).unwrap_or_else(|| path.components().collect()), bytes)
    }

    fn is_it(&self, file: &[u8]) -> bool {
        Segments::of_file(&file).and_then(|table| table.identity(&file, |segment| segment.offset))
            == Some(self.header.identity)
    }

    fn keep(&self, bytes: Vec<u8>) -> Option<&'static [u8]> {
        self.is_it(&bytes).then(|| self.files.keep(bytes))
    }

    fn read_file(&self, mut file: File, copied_bytes: &mut u64) -> Option<&'static [u8]> {
        let metadata = file.metadata().ok().filter(|metadata| !self.is_replacement(&file, metadata.ino()))?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs() as i64;
        let largest = if *copied_bytes < ALL_COPIES_BYTES { SMALL_BYTES } else { TINY_BYTES };
        if now - metadata.ctime() < RECENT_SECONDS && metadata.len() <= largest {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).ok().filter(|_| self.is_it(&bytes))?;
            let is_within_sum = *copied_bytes < ALL_COPIES_BYTES;
            *copied_bytes += bytes.len() as u64;
            match spill::keep(bytes) {
                Ok(copy) => return Some(copy),
                Err(bytes) if is_within_sum => return Some(bytes.leak()),
                Err(_) => {}
            }
        }
        mapped::map(&file).filter(|mapping| self.is_it(mapping)).map(mapped::keep)
    }

    /// Without a build id, two builds can differ only in their symbols. Then the inode tells, while the file is kept.
    fn is_replacement(&self, file: &File, inode: u64) -> bool {
        let has_build_id = |file: &[u8]| Segments::of_file(&file)?.build_id(&file, |segment| segment.offset);
        self.header.backup_mapping.len > 0
            && mapped::map(file).is_some_and(|mapping| has_build_id(&mapping).is_none())
            && self.mapping_at(self.header.backup_mapping.address).is_some_and(|kept| kept.inode != inode)
    }

    fn mapping_at(&self, address: u64) -> Option<Mapping> {
        Mappings::of(self.memory.pid).0.into_iter().find(|mapping| mapping.addresses.contains(&address))
    }

    fn backup_mapping(&self) -> Vec<u8> {
        self.memory.read_up_to(
            self.header.backup_mapping.address,
            self.header.backup_mapping.len.min(MAX_IMAGE_BYTES) as usize,
        )
    }

    /// The loaded segments, put back where the file had them. That gives unwind tables and exported names.
    fn loaded_image(&self) -> Option<Vec<u8>> {
        let (start, bias) = (self.header.start, self.header.bias);
        let mut header = Header::read(&self.memory, start)?;
        let segments: Vec<_> = header.segments(start).iter(&self.memory).collect();
        let mut image = Vec::new();
        for segment in segments.iter().filter(|segment| segment.kind == elf::LOAD) {
            let end = segment.offset.checked_add(segment.file_size).filter(|&end| end <= MAX_IMAGE_BYTES)? as usize;
            image.resize(image.len().max(end), 0);
            self.memory.read(segment.address.wrapping_add(bias), &mut image[segment.offset as usize..end])?;
        }
        // The loader has added the bias to the addresses in the dynamic section.
        for segment in segments.iter().filter(|segment| segment.kind == elf::DYNAMIC) {
            let entries = image.get_mut(segment.offset as usize..)?.get_mut(..segment.file_size as usize)?;
            for value in entries.as_chunks_mut::<8>().0.iter_mut().skip(1).step_by(2) {
                if (start..self.header.end).contains(&u64::from_ne_bytes(*value)) {
                    *value = u64::from_ne_bytes(*value).wrapping_sub(bias).to_ne_bytes();
                }
            }
        }
        (header.section_headers, header.section_header_count, header.section_names) = (0, 0, 0);
        header.write_to_prefix(&mut image).ok()?;
        Some(image)
    }
}
