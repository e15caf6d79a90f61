//! Opening the output without letting anyone else choose what is overwritten, or read it.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::paths::folder_of;

/// A recording holds source code.
pub const PRIVATE: u32 = 0o600;
const WRITABLE_BY_GROUP: u32 = 0o020;
const WRITABLE_BY_ALL: u32 = 0o002;

/// The file to read back, the stream that it stands in for, and whether the file is new. It fails with
/// [`io::ErrorKind::ResourceBusy`] while another recording is written there.
pub fn open_files(path: &Path) -> io::Result<(File, Option<File>, bool)> {
    let files = open_unlocked(path)?;
    if capture::disk::claim(&files.0) { Ok(files) } else { Err(io::ErrorKind::ResourceBusy.into()) }
}

fn open_unlocked(path: &Path) -> io::Result<(File, Option<File>, bool)> {
    let mut options = File::options();
    options.write(true).mode(PRIVATE);
    match options.clone().read(true).create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        created => return Ok((created?, None, true)),
    }
    let entry = path.symlink_metadata()?;
    check_entry(path, &entry)?;
    if path.extension().is_some_and(|ending| ending == "py") {
        return Err(io::Error::other("it is a Python script"));
    }
    let is_stream = path.metadata().is_ok_and(|existing| !existing.is_file());
    let file = options.read(!is_stream).open(path)?;
    let opened = file.metadata()?;
    if !entry.is_symlink() && (entry.dev(), entry.ino()) != (opened.dev(), opened.ino()) {
        return Err(io::Error::other("it was replaced just now"));
    }
    if !is_stream {
        // The kernel's own files pass for regular ones, but hold no data.
        if ["/proc", "/sys"].iter().any(|folder| path.canonicalize().is_ok_and(|path| path.starts_with(folder))) {
            return Err(io::Error::other("it is not a file on a disk"));
        }
        return Ok((file, None, false));
    }
    Ok((nameless_file()?, Some(file), false))
}

/// A container with a read-only root still has `/dev/shm`.
pub fn nameless_file() -> io::Result<File> {
    tempfile::tempfile().or_else(|_| tempfile::tempfile_in("/dev/shm"))
}

/// Refuses what someone else may have left at a path in a shared folder.
pub fn check(path: &Path) -> io::Result<()> {
    path.symlink_metadata().map_or(Ok(()), |entry| check_entry(path, &entry))
}

fn check_entry(path: &Path, entry: &Metadata) -> io::Result<()> {
    let folder = fs::metadata(folder_of(path))?;
    let is_own = fs::metadata("/proc/self").is_ok_and(|process| process.uid() == entry.uid());
    let is_link = entry.is_symlink() || (entry.is_file() && entry.nlink() > 1);
    let is_public = folder.mode() & WRITABLE_BY_ALL != 0;
    let is_shared = is_public || folder.mode() & WRITABLE_BY_GROUP != 0;
    if is_link && (is_public || (is_shared && !is_own)) {
        Err(io::Error::other("it is a link in a folder that others can write to"))
    } else if is_shared && !is_own {
        Err(io::Error::other("it is another user's, in a folder that others can write to"))
    } else {
        Ok(())
    }
}
