//! Looking at a program before it runs.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use walk::Memory;
use walk::loadable::{self, Files, HEAD_BYTES, Obstacle, PATH_BYTES};

use crate::agent_file;
use crate::files::open_regular;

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
    loadable::obstacle(&Disk, Disk.open(program.as_os_str().as_bytes())?, agent_file::needs())
}

/// The [id](Files::id) of the loader that has started us.
pub(crate) fn own_loader() -> Option<u64> {
    Disk.id(loadable::loader_of(&Disk.open(b"/proc/self/exe")?, &mut [0; PATH_BYTES])?)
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
        open_regular(Path::new(OsStr::from_bytes(path))).ok().map(Contents)
    }

    fn head(&self, file: &Contents, buffer: &mut [u8; HEAD_BYTES]) -> usize {
        file.0.read_at(buffer, 0).unwrap_or(0)
    }

    fn privilege(&self, Contents(file): &Contents) -> Option<Obstacle> {
        if file.metadata().ok()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 {
            return Some(Obstacle::SetUid);
        }
        // SAFETY: the kernel reads the name, and without a buffer only tells the length.
        let gains_rights = unsafe {
            libc::getuid() != 0
                && libc::fgetxattr(file.as_raw_fd(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0
        };
        gains_rights.then_some(Obstacle::FileCapability)
    }

    fn id(&self, path: &[u8]) -> Option<u64> {
        fs::metadata(OsStr::from_bytes(path)).ok().map(|file| loadable::file_id(file.dev(), file.ino()))
    }

    fn read_link<'a>(&self, path: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let target = fs::read_link(OsStr::from_bytes(path)).ok()?;
        let place = buffer.get_mut(..target.as_os_str().len())?;
        place.copy_from_slice(target.as_os_str().as_bytes());
        Some(place)
    }
}
