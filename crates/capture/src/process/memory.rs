//! Another process's memory, through `/proc`. Unlike `process_vm_readv`, containers allow that.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;
use walk::Memory;
use walk::arch::PAGE;

/// It holds no descriptor, since reads are rare and processes many.
#[derive(Clone, Copy)]
pub struct ProcessMemory {
    pub(crate) pid: u32,
}

impl ProcessMemory {
    /// As many of `len` bytes as can be read.
    pub fn read_up_to(&self, address: u64, len: usize) -> Vec<u8> {
        const PIECE: usize = 1 << 20;
        let mut bytes = Vec::new();
        let Some(file) = self.open() else { return bytes };
        while bytes.len() < len {
            let done = bytes.len();
            bytes.resize(len.min(done + PIECE), 0);
            let gained = file.read_at(&mut bytes[done..], address.wrapping_add(done as u64)).unwrap_or(0);
            bytes.truncate(done + gained);
            if gained == 0 {
                break;
            }
        }
        bytes
    }

    /// For many small reads of memory that holds still.
    pub fn snapshot(&self) -> Option<impl Memory + use<>> {
        Some(Snapshot { file: self.open()?, pages: RefCell::default() })
    }

    fn open(&self) -> Option<File> {
        // It is root's once a process has changed its user.
        let open = || File::open(format!("/proc/{}/mem", self.pid)).ok();
        open().or_else(|| super::owner::undisguised(open))
    }
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.open()?.read_exact_at(buffer, address).ok()
    }
}

struct Snapshot {
    file: File,
    pages: RefCell<FxHashMap<u64, Option<Vec<u8>>>>,
}

impl Memory for Snapshot {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        let mut pages = self.pages.borrow_mut();
        while !buffer.is_empty() {
            let page = pages.entry(address / PAGE).or_insert_with(|| {
                let mut page = vec![0; PAGE as usize];
                self.file.read_exact_at(&mut page, address / PAGE * PAGE).ok().map(|()| page)
            });
            let rest = &page.as_ref()?[(address % PAGE) as usize..];
            let piece = buffer.split_off_mut(..rest.len().min(buffer.len()))?;
            piece.copy_from_slice(&rest[..piece.len()]);
            address = address.checked_add(piece.len() as u64)?;
        }
        Some(())
    }
}
