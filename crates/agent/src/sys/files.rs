//! Paths and descriptors.

use core::ffi::{CStr, c_int};
use core::ptr::NonNull;

use walk::Memory;

use super::memory::{map, page_bytes, unmap};
use super::raw::{checked, filled};
use crate::arch::syscall;

pub const PATH_BYTES: usize = libc::PATH_MAX as usize;

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: the kernel reads the path and writes within the buffer.
    buffer.get(..checked(unsafe { syscall(libc::SYS_readlinkat, arguments) })?)
}

pub fn current_directory(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the kernel writes within the buffer.
    let len = checked(unsafe { syscall(libc::SYS_getcwd, [buffer.as_mut_ptr() as usize, buffer.len()]) })?;
    buffer.get(..len.checked_sub(1)?)
}

pub fn status(directory: c_int, path: &CStr) -> Option<libc::stat> {
    let (path, flags) = (path.as_ptr() as usize, libc::AT_EMPTY_PATH as usize);
    // SAFETY: the kernel reads the path and writes one `stat`.
    unsafe { filled(|status| syscall(libc::SYS_newfstatat, [directory as usize, path, status, flags])) }
}

pub fn is_open(descriptor: u32) -> bool {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_fcntl, [descriptor as usize, libc::F_GETFD as usize]) >= 0 }
}

pub fn can_access(path: &CStr, mode: c_int) -> bool {
    access_error(path, mode) == 0
}

/// The error number, or 0.
pub fn access_error(path: &CStr, mode: c_int) -> c_int {
    // SAFETY: the kernel reads the path.
    -unsafe { syscall(libc::SYS_faccessat, [libc::AT_FDCWD as usize, path.as_ptr() as usize, mode as usize]) as c_int }
}

/// Maps `len` bytes of a file without a descriptor, `offset` bytes on from a page that is mapped shared already.
pub fn map_beyond(page: usize, offset: u64, len: usize) -> Option<NonNull<u8>> {
    let page_bytes = page_bytes();
    // SAFETY: with an old length of 0, `mremap` makes a second mapping and leaves the first as it is.
    let copy = |page, len| checked(unsafe { syscall(libc::SYS_mremap, [page, 0, len, libc::MREMAP_MAYMOVE as usize]) });
    let (mut page, mut rest) = (copy(page, page_bytes)?, offset as usize);
    // In steps, since the whole distance may be more than `ulimit -v` allows.
    loop {
        let step = rest.min(len);
        let longer = copy(page, if rest == 0 { len } else { step + page_bytes });
        // SAFETY: both mappings were made here, and nothing has used them.
        unsafe {
            unmap(page, page_bytes);
            if rest == 0 {
                return NonNull::new(longer? as *mut u8);
            }
            unmap(longer?, step);
        }
        (page, rest) = (longer? + step, rest - step);
    }
}

pub struct File(c_int);

impl File {
    pub fn open(directory: c_int, path: &CStr, flags: c_int) -> Option<Self> {
        let flags = flags | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
        // SAFETY: the kernel reads the path.
        let result = unsafe { syscall(libc::SYS_openat, [directory as usize, path.as_ptr() as usize, flags as usize]) };
        checked(result).map(|descriptor| Self(descriptor as c_int))
    }

    /// # Safety
    /// Nothing else may own the descriptor.
    pub(super) unsafe fn own(descriptor: c_int) -> Self {
        Self(descriptor)
    }

    pub fn descriptor(&self) -> u32 {
        self.0 as u32
    }

    pub fn has_attribute(&self, name: &CStr) -> bool {
        // SAFETY: the kernel reads the name, and without a buffer only tells the length.
        unsafe { syscall(libc::SYS_fgetxattr, [self.0 as usize, name.as_ptr() as usize, 0, 0]) > 0 }
    }

    pub fn status(&self) -> Option<libc::stat> {
        status(self.0, c"")
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let arguments = [self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len(), offset as usize];
        // SAFETY: the kernel writes within the buffer.
        checked(unsafe { syscall(libc::SYS_pread64, arguments) }).unwrap_or(0)
    }

    /// Lists a folder.
    pub fn each_name(&self, mut visit: impl FnMut(&CStr)) {
        const LEN: usize = core::mem::offset_of!(libc::dirent64, d_reclen);
        const NAME: usize = core::mem::offset_of!(libc::dirent64, d_name);
        let mut buffer = [0; 4096];
        loop {
            let arguments = [self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len()];
            // SAFETY: the kernel writes within the buffer.
            let Some(len @ 1..) = checked(unsafe { syscall(libc::SYS_getdents64, arguments) }) else { return };
            let mut rest = &buffer[..len];
            while let Some(&[low, high]) = rest.get(LEN..LEN + 2)
                && let Some(name) = rest.split_off(..u16::from_ne_bytes([low, high]).into()).and_then(|e| e.get(NAME..))
            {
                CStr::from_bytes_until_nul(name).into_iter().for_each(&mut visit);
            }
        }
    }

    pub fn map_shared(&self, offset: u64, len: usize) -> Option<NonNull<u8>> {
        map(len, libc::MAP_SHARED, self.0, offset)
    }
}

impl Memory for File {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_at(offset, buffer) == buffer.len()).then_some(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { close(self.0) };
    }
}

/// # Safety
/// The descriptor must be ours.
pub unsafe fn close(descriptor: c_int) {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_close, [descriptor as usize]) };
}

/// Gives this thread a table of descriptors of its own, which is empty. It needs Linux 5.9.
pub fn unshare_without_descriptors() -> bool {
    // SAFETY: it closes only copies.
    unsafe { syscall(libc::SYS_close_range, [0, u32::MAX as usize, libc::CLOSE_RANGE_UNSHARE as usize]) == 0 }
}

/// Gives this thread a copy of the table of descriptors.
pub fn unshare_descriptors() -> bool {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_unshare, [libc::CLONE_FILES as usize]) == 0 }
}
