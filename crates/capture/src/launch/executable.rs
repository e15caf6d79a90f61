//! Looking at a program before it runs.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use walk::Memory;
use walk::loadable::{self, Files, HEAD_BYTES, Obstacle};

use crate::mapped::open_regular;

/// The file that a shell would run for this name.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Path::new(name).exists().then(|| name.into());
    }
    let is_executable = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    env::split_paths(&folders).map(|folder| folder.join(name)).find(is_executable)
}

pub fn obstacle(program: &Path) -> Option<Obstacle> {
    loadable::obstacle(&Disk, Disk.open(program.as_os_str().as_bytes())?)
}

struct Disk;
struct Contents(File);

impl Memory for Contents {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        self.0.read_exact_at(buffer, offset).ok()
    }
}

impl Files for Disk {
    type File = Contents;

    fn open(&self, path: &[u8]) -> Option<Contents> {
        open_regular(Path::new(OsStr::from_bytes(path))).map(Contents)
    }

    fn head(&self, file: &Contents, buffer: &mut [u8; HEAD_BYTES]) -> usize {
        file.0.read_at(buffer, 0).unwrap_or(0)
    }

    fn is_set_uid(&self, file: &Contents) -> bool {
        file.0.metadata().is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0)
    }
}
