//! Writing to a disk that may be full, shared, or mounted without the right to execute.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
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
    let is_spare = |free_bytes| free_bytes >= len.saturating_add(LEFT_FREE_BYTES);
    file_system(folder).is_some_and(|disk| is_spare(disk.f_bavail.saturating_mul(disk.f_frsize)))
        && len < sys::limit(libc::RLIMIT_FSIZE).rlim_cur
}

pub(crate) fn allows_execution(folder: &Path) -> bool {
    file_system(folder).is_some_and(|disk| disk.f_flag & libc::ST_NOEXEC == 0)
}

/// No one sees the file half written: the ranks of a parallel job race to fill a cache, on several hosts.
pub(crate) fn write_at_once(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let draft = path.with_file_name(format!(".draft.{}.{}", std::process::id(), sys::now_ns()));
    let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
    file.write_all(bytes).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))
}

fn file_system(folder: &Path) -> Option<libc::statvfs> {
    let path = CString::new(folder.as_os_str().as_bytes()).ok()?;
    // SAFETY: it reads the path and writes one `statvfs`.
    unsafe { sys::filled(|status| libc::statvfs(path.as_ptr(), status)) }.ok()
}
