//! Another process's memory. `process_vm_readv` is the quick way, and `/proc` the one that containers allow.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use protocol::arch::SMALLEST_PAGE as PAGE;
use rustc_hash::FxHashMap;
use walk::Memory;

use crate::sys;

/// The kernel takes no more pieces in one call.
const MAX_PAGES_AHEAD: usize = 1024;

/// It holds no descriptor, since processes are many.
#[derive(Clone, Copy)]
pub struct ProcessMemory {
    pub(crate) pid: u32,
}

/// For many small reads of memory that holds still.
pub struct Snapshot {
    memory: ProcessMemory,
    file: OnceCell<Option<File>>,
    /// Pages that were read ahead, in this order.
    ahead: (Vec<u64>, Vec<u8>),
    /// By their number, the pages that were asked for.
    pages: RefCell<FxHashMap<u64, Page>>,
}

enum Page {
    Ahead(usize),
    Read(Vec<u8>),
    Unreadable,
}

impl ProcessMemory {
    /// As many of `len` bytes as can be read.
    pub fn read_up_to(&self, address: u64, len: usize) -> Vec<u8> {
        const PIECE: usize = 1 << 20;
        let (mut bytes, file) = (Vec::new(), OnceCell::new());
        while bytes.len() < len {
            let done = bytes.len();
            bytes.resize(len.min(done + PIECE), 0);
            let gained = self.read_some(&file, address.wrapping_add(done as u64), &mut bytes[done..]);
            bytes.truncate(done + gained);
            if gained == 0 {
                break;
            }
        }
        bytes
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_expecting(Vec::new())
    }

    /// Reads these pages ahead, in one system call. They are numbered as by [`Snapshot::used_pages`].
    pub fn snapshot_expecting(&self, mut pages: Vec<u64>) -> Snapshot {
        pages.truncate(MAX_PAGES_AHEAD);
        let mut bytes = vec![0; pages.len() * PAGE as usize];
        let pieces: Vec<_> = pages.iter().map(|page| piece(page * PAGE, PAGE as usize)).collect();
        pages.truncate(self.gather(&pieces, &mut bytes) / PAGE as usize);
        Snapshot { memory: *self, file: OnceCell::new(), ahead: (pages, bytes), pages: RefCell::default() }
    }

    fn read_some(&self, file: &OnceCell<Option<File>>, address: u64, buffer: &mut [u8]) -> usize {
        match self.gather(&[piece(address, buffer.len())], buffer) {
            0 => file.get_or_init(|| self.open()).as_ref().map_or(0, |file| file.read_at(buffer, address).unwrap_or(0)),
            gained => gained,
        }
    }

    /// The number of bytes that were read, up to the first that could not be.
    fn gather(&self, pieces: &[libc::iovec], buffer: &mut [u8]) -> usize {
        // Some filters kill the process that asks.
        static IS_FILTERED: LazyLock<bool> = LazyLock::new(sys::is_filtered);
        if buffer.is_empty() || *IS_FILTERED {
            return 0;
        }
        let whole = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        // SAFETY: it writes only to the buffer. The other addresses are the other process's.
        unsafe { libc::process_vm_readv(self.pid as i32, &whole, 1, pieces.as_ptr(), pieces.len() as _, 0) }.max(0)
            as usize
    }

    fn open(&self) -> Option<File> {
        // It is root's once a process has changed its user.
        let open = || File::open(format!("/proc/{}/mem", self.pid)).ok();
        open()
    }
}

fn piece(address: u64, len: usize) -> libc::iovec {
    libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: len }
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_some(&OnceCell::new(), address, buffer) == buffer.len()).then_some(())
    }
}

impl Snapshot {
    /// In ascending order. A thread's next sample will mostly need the same.
    pub fn used_pages(&self) -> Vec<u64> {
        let pages = self.pages.borrow();
        let mut used: Vec<_> =
            pages.iter().filter(|(_, page)| !matches!(page, Page::Unreadable)).map(|(&n, _)| n).collect();
        used.sort_unstable();
        used
    }

    fn fetch(&self, number: u64) -> Page {
        self.ahead.0.binary_search(&number).map(Page::Ahead).unwrap_or_else(|_| {
            let mut page = vec![0; PAGE as usize];
            let is_whole = self.memory.read_some(&self.file, number * PAGE, &mut page) == page.len();
            if is_whole { Page::Read(page) } else { Page::Unreadable }
        })
    }
}

impl Memory for Snapshot {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        let mut pages = self.pages.borrow_mut();
        while !buffer.is_empty() {
            let page = match pages.entry(address / PAGE).or_insert_with(|| self.fetch(address / PAGE)) {
                Page::Ahead(index) => &self.ahead.1[*index * PAGE as usize..][..PAGE as usize],
                Page::Read(bytes) => &bytes[..],
                Page::Unreadable => return None,
            };
            let rest = &page[(address % PAGE) as usize..];
            let piece = buffer.split_off_mut(..rest.len().min(buffer.len()))?;
            piece.copy_from_slice(&rest[..piece.len()]);
            address = address.checked_add(piece.len() as u64)?;
        }
        Some(())
    }
}
