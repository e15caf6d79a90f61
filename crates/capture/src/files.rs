//! Reading files as a profiled process would. Every path that comes from one, or from its binaries, is opened here.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use binary::Files;

use crate::process::birth;
use crate::{Owner, RootFolder, debuginfod, mapped};

/// The default is a process that has our root and our rights.
#[derive(Default)]
pub struct TargetFiles {
    pub(crate) pid: u32,
    pub(crate) born: Option<SystemTime>,
    pub(crate) owner: Option<Owner>,
    root: Option<RootFolder>,
    /// It sees other files than we do, and we did not start it.
    pub(crate) is_confined: bool,
    /// Folders that our own user has named for sources and debug files. What the process's root lacks of them is taken
    /// from ours.
    search_folders: Arc<[PathBuf]>,
}

impl TargetFiles {
    pub(crate) fn of(pid: u32, has_agent: bool, search_folders: Arc<[PathBuf]>) -> Self {
        // A process with an agent is our own user's, or descends from one.
        let (owner, root) = (if has_agent { None } else { Owner::of(pid) }, RootFolder::of(pid));
        Self { pid, born: birth::born(pid), owner, is_confined: !has_agent && root.is_some(), root, search_folders }
    }

    /// With the process's rights, but not under its root. The caller must check that it is the file that it wants.
    pub(crate) fn open_in_our_root(&self, path: &Path) -> io::Result<File> {
        let _rights = self.owner.as_ref().map(Owner::impersonate);
        open_regular(path)
    }

    /// Runs `action` with the process's rights, on a path that leads us to the file that it would find at `path`.
    fn at<T>(&self, path: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let _rights = self.owner.as_ref().map(Owner::impersonate);
        let is_searched = || self.search_folders.iter().any(|folder| path.starts_with(folder));
        match self.root.as_ref().map(|root| root.find(path)) {
            Some(Ok(handle)) => action(Path::new(&format!("/proc/self/fd/{}", handle.as_raw_fd()))),
            Some(Err(error)) if !is_searched() => Err(error),
            _ => action(path),
        }
    }
}

impl Files for TargetFiles {
    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.at(path, |path| fs::metadata(path))
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        self.at(path, open_regular)
    }

    fn map(&self, path: &Path) -> Option<&'static [u8]> {
        mapped::map(&self.open(path).ok()?).map(mapped::keep)
    }

    fn fetch_debug_file(&self, build_id: &[u8], module: &str) -> Option<&'static [u8]> {
        let is_ours = module.starts_with(protocol::session::AGENT_NAME);
        (!is_ours).then(|| debuginfod::debug_file(build_id, module))?
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        // A handle's link spells the path in the file's own mount namespace, in which we could not follow it.
        self.at(path, |place| if place == path { fs::canonicalize(path) } else { fs::read_link(place) })
    }
}

/// A path from the program may name a pipe or a device, or come to name one just after the check.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    match fs::metadata(path)?.is_file() {
        true => File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path),
        false => Err(io::ErrorKind::InvalidInput.into()),
    }
}
