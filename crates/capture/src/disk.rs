//! Space on a disk that may fill up.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::sys;

/// Claims blocks for later writes without making the file longer, where the file system can.
pub fn reserve_space(file: &File, offset: u64, len: u64) {
    // SAFETY: it takes no pointers.
    unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, offset as i64, len as i64) };
}

/// Whether a file that is a mere convenience can be written: it must leave plenty of room, and be within our limit.
pub fn has_spare_room(folder: &Path, len: u64) -> bool {
    const LEFT_FREE_BYTES: u64 = 1 << 30;
    let Ok(path) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    // SAFETY: it reads the path and writes one `statvfs`.
    let disk = unsafe { sys::filled(|status| libc::statvfs(path.as_ptr(), status)) };
    disk.is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= len.saturating_add(LEFT_FREE_BYTES))
        && len < sys::limit(libc::RLIMIT_FSIZE).rlim_cur
}
