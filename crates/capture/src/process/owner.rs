//! Opening files as a process would: with its user's rights, and under its root.
//!
//! A process chooses the paths that we follow. Root must not be led to files that the process could not read itself.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::process::procfs::Status;
use crate::sys;

/// Another user than ours, whose process we profile as root.
#[derive(Clone)]
pub struct Owner {
    pub(crate) user: u32,
    pub(crate) group: u32,
    groups: Vec<u32>,
}

/// While it lives, the calling thread opens files as another user.
pub struct Impersonation(Owner);

impl Owner {
    pub(crate) fn of(pid: u32) -> Option<Self> {
        const NOBODY: u32 = 65534;
        if sys::user_id() != 0 {
            return None;
        }
        // The real user, since a set-user-ID program follows the paths that its caller gives it.
        let known = Status::of(pid).map(|status| Self {
            user: status.number("Uid"),
            group: status.number("Gid"),
            groups: status.numbers("Groups").collect(),
        });
        Some(known.unwrap_or(Self { user: NOBODY, group: NOBODY, groups: Vec::new() })).filter(|owner| owner.user != 0)
    }

    pub fn impersonate(&self) -> Impersonation {
        Impersonation(self.assume())
    }

    /// Returns who the thread was before.
    fn assume(&self) -> Self {
        // SAFETY: each list is as long as it is said to be. Unlike libc's, the raw `setgroups` changes only this thread.
        unsafe {
            let mut groups = vec![0; libc::getgroups(0, std::ptr::null_mut()).max(0) as usize];
            libc::getgroups(groups.len() as i32, groups.as_mut_ptr());
            libc::syscall(libc::SYS_setgroups, self.groups.len(), self.groups.as_ptr());
            Self { group: libc::setfsgid(self.group) as u32, user: libc::setfsuid(self.user) as u32, groups }
        }
    }
}

impl Drop for Impersonation {
    fn drop(&mut self) {
        self.0.assume();
    }
}

/// The root folder of a process that sees other files than we do. It stays readable after the process has ended.
pub struct RootFolder(File);

impl RootFolder {
    pub(crate) fn of(pid: u32) -> Option<Self> {
        let differs = |name| {
            let identity = |folder: &str| fs::metadata(format!("/proc/{folder}/{name}")).map(|f| (f.dev(), f.ino()));
            matches!((identity(&pid.to_string()), identity("self")), (Ok(its), Ok(ours)) if its != ours)
        };
        let open = || File::options().read(true).custom_flags(libc::O_PATH).open(format!("/proc/{pid}/root")).ok();
        ["ns/mnt", "root"].into_iter().any(differs).then(open)?.map(Self)
    }

    /// A handle that is not open for reading. Links cannot lead out of the root, except before Linux 5.6.
    pub fn find(&self, path: &Path) -> io::Result<File> {
        let path = CString::new(path.strip_prefix("/").unwrap_or(path).as_os_str().as_bytes())?;
        let (root, flags) = (self.0.as_raw_fd(), libc::O_PATH | libc::O_CLOEXEC);
        let how = [flags as u64, 0, libc::RESOLVE_IN_ROOT | libc::RESOLVE_NO_MAGICLINKS];
        // SAFETY: they read the path and an `open_how`, and return a new descriptor that nothing else owns.
        unsafe {
            let opened = libc::syscall(libc::SYS_openat2, root, path.as_ptr(), how.as_ptr(), size_of_val(&how));
            let opened = sys::checked(opened as i32).or_else(|error| match error.raw_os_error() {
                Some(libc::ENOSYS) => sys::checked(libc::openat(root, path.as_ptr(), flags)),
                _ => Err(error),
            });
            opened.map(|descriptor| File::from_raw_fd(descriptor))
        }
    }
}
