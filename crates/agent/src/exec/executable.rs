//! Finding the file that an `exec` is about to run, to see whether it can load the agent.

use core::ffi::{CStr, c_int};

use walk::loadable::{self, Files, HEAD_BYTES, Needs, Obstacle, PATH_BYTES};

use crate::sys::{self, File};
use crate::text::{decimal, join};

#[derive(Clone, Copy)]
pub enum Executable<'a> {
    /// A path from a directory's descriptor; or, with an empty path, the descriptor's own file.
    At(c_int, &'a CStr),
    /// A name to look for in `PATH`.
    Search(&'a CStr),
}

impl<'a> Executable<'a> {
    pub fn path(path: &'a CStr) -> Self {
        Self::At(libc::AT_FDCWD, path)
    }

    pub fn name(self) -> &'a [u8] {
        let (Self::At(_, name) | Self::Search(name)) = self;
        name.to_bytes()
    }

    pub fn exists(self) -> bool {
        self.open().is_some()
    }

    /// What keeps it from loading the agent. The outer `None` says that there is no file which we can read.
    #[inline(never)]
    pub fn obstacle(self, needs: Needs) -> Option<Option<Obstacle>> {
        Some(loadable::obstacle(&Disk, self.open()?, needs))
    }

    fn open(self) -> Option<File> {
        match self {
            Self::At(file, path) if path.is_empty() => open_regular(
                libc::AT_FDCWD,
                join(&mut [0; 32], &[b"/proc/self/fd/", decimal(file as u32, &mut [0; 10])])?,
            ),
            Self::At(directory, path) => open_regular(directory, path),
            Self::Search(name) if name.to_bytes().contains(&b'/') => open_regular(libc::AT_FDCWD, name),
            Self::Search(name) => search(name),
        }
    }
}

/// Merely opening a device or a pipe could have an effect.
fn open_regular(directory: c_int, path: &CStr) -> Option<File> {
    let is_regular = sys::status(directory, path)?.st_mode & libc::S_IFMT == libc::S_IFREG;
    is_regular.then(|| File::open(directory, path, libc::O_RDONLY))?
}

fn search(name: &CStr) -> Option<File> {
    // SAFETY: `getenv` returns null or a C string, which `execvp` is about to rely on as well.
    let directories =
        unsafe { libc::getenv(c"PATH".as_ptr()).as_ref().map_or(c"/bin:/usr/bin", |p| CStr::from_ptr(p)) };
    let mut buffer = [0; 1024];
    directories.to_bytes().split(|&byte| byte == b':').find_map(|directory| {
        let directory = if directory.is_empty() { b"." } else { directory };
        let path = join(&mut buffer, &[directory, b"/", name.to_bytes()])?;
        sys::can_access(path, libc::X_OK).then(|| open_regular(libc::AT_FDCWD, path))?
    })
}

struct Disk;

impl Files for Disk {
    type File = File;

    fn open(&self, path: &[u8]) -> Option<File> {
        open_regular(libc::AT_FDCWD, join(&mut [0; PATH_BYTES], &[path])?)
    }

    fn head(&self, file: &File, buffer: &mut [u8; HEAD_BYTES]) -> usize {
        file.read_at(0, buffer)
    }

    fn privilege(&self, file: &File) -> Option<Obstacle> {
        if file.status()?.st_mode & (libc::S_ISUID | libc::S_ISGID) != 0 {
            return Some(Obstacle::SetUid);
        }
        (sys::real_user() != 0 && file.has_attribute(c"security.capability")).then_some(Obstacle::FileCapability)
    }

    fn id(&self, path: &[u8]) -> Option<u64> {
        let status = sys::status(libc::AT_FDCWD, join(&mut [0; PATH_BYTES], &[path])?)?;
        Some(loadable::file_id(status.st_dev, status.st_ino))
    }

    fn read_link<'a>(&self, path: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        sys::read_link(join(&mut [0; PATH_BYTES], &[path])?, buffer)
    }
}
