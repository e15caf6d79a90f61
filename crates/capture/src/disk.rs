//! Writing to a disk that may be full, shared, or mounted without the right to execute.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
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

/// Like [`write_at_once`], but it fails if the file exists.
pub(crate) fn write_new(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut draft = tempfile::Builder::new().prefix(".draft.").tempfile_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    // Closed first, since only that makes NFS send the contents to the server.
    Ok(draft.into_temp_path().persist_noclobber(path)?)
}

/// Locks a file until it is closed. False if another process has it; true also where the file system has no locks.
pub fn claim(file: &File) -> bool {
    // SAFETY: it takes no pointers.
    let locked = sys::checked(unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) });
    let locked = locked.inspect_err(|error| log::debug!("the output is not locked: {error}"));
    !locked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

fn file_system(folder: &Path) -> Option<libc::statvfs> {
    let path = CString::new(folder.as_os_str().as_bytes()).ok()?;
    // SAFETY: it reads the path and writes one `statvfs`.
    unsafe { sys::filled(|status| libc::statvfs(path.as_ptr(), status)) }.ok()
}
