//! Another process's memory, through `/proc`. Unlike `process_vm_readv`, containers allow that.

use std::fs::File;
use std::os::unix::fs::FileExt;

use walk::Memory;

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

    fn open(&self) -> Option<File> {
        File::open(format!("/proc/{}/mem", self.pid)).ok()
    }
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.open()?.read_exact_at(buffer, address).ok()
    }
}
