//! The one way to the files of a profiled process.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The files as one process sees them: under its root, and with its user's rights.
///
/// Paths come from the process or from its binaries, so they may name a pipe, a device or a file of any size.
pub trait Files: Send + Sync {
    /// It follows links, and opens nothing for reading.
    fn metadata(&self, path: &Path) -> io::Result<Metadata>;

    /// Anything but a regular file is refused.
    fn open(&self, path: &Path) -> io::Result<File>;

    /// The bytes of a file, which stay valid for good.
    fn map(&self, path: &Path) -> Option<&'static [u8]>;

    /// The absolute path without links.
    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf>;

    /// What a server has as the debug file with this build id. `module` is the name to tell the user.
    fn fetch_debug_file(&self, _build_id: &[u8], _module: &str) -> Option<&'static [u8]> {
        None
    }

    fn is_file(&self, path: &Path) -> bool {
        self.metadata(path).is_ok_and(|metadata| metadata.is_file())
    }

    /// A file of more than `max_bytes` is refused.
    fn read(&self, path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
        let (file, mut bytes) = (self.open(path)?, Vec::new());
        if file.metadata()?.len() > max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.take(max_bytes).read_to_end(&mut bytes).map(|_| bytes)
    }
}

/// The calling process's own files, for tools and tests that profile nothing.
pub struct OwnFiles;

impl Files for OwnFiles {
    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        fs::metadata(path)
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        if self.metadata(path)?.is_file() { File::open(path) } else { Err(io::ErrorKind::InvalidInput.into()) }
    }

    fn map(&self, path: &Path) -> Option<&'static [u8]> {
        Some(self.read(path, u64::MAX).ok()?.leak())
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }
}
