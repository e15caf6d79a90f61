//! Questions about the paths that users give, in which the current folder has no name.

use std::fs;
use std::path::{Path, PathBuf};

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// `/dev/stdout` leads to a regular file when it is redirected, but the shell holds that one open.
pub fn is_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.parent() == Some(Path::new("/dev"))
}

/// Nothing if the folder cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let listed = fs::read_dir(if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
    listed.into_iter().flatten().flatten().map(move |entry| folder.join(entry.file_name()))
}
