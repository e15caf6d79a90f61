//! Space on a disk that may fill up.

use std::fs::File;
use std::os::fd::AsRawFd;

/// Claims blocks for later writes without making the file longer, where the file system can.
pub fn reserve_space(file: &File, offset: u64, len: u64) {
    // SAFETY: it takes no pointers.
    unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, offset as i64, len as i64) };
}
