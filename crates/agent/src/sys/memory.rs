//! Mappings.

use core::ffi::c_int;
use core::ptr::NonNull;

use super::checked;
use crate::arch::syscall;

/// Leaves memory out of core dumps.
pub fn never_dump(address: usize, len: usize) {
    // SAFETY: this advice changes no contents.
    unsafe { syscall(libc::SYS_madvise, [address, len, libc::MADV_DONTDUMP as usize]) };
}

/// It does nothing before Linux 5.14.
pub fn populate(address: usize, len: usize) {
    // SAFETY: it changes no byte.
    unsafe { syscall(libc::SYS_madvise, [address, len, libc::MADV_POPULATE_WRITE as usize]) };
}

/// Zeroed memory that costs nothing until it is touched.
pub fn map_private(len: usize) -> Option<NonNull<u8>> {
    map(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK, -1, 0)
}

pub(super) fn map(len: usize, flags: c_int, descriptor: c_int, offset: u64) -> Option<NonNull<u8>> {
    let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let result =
        unsafe { syscall(libc::SYS_mmap, [0, len, access, flags as usize, descriptor as usize, offset as usize]) };
    NonNull::new(checked(result)? as *mut u8)
}

/// # Safety
/// The memory must be ours, and no longer in use.
pub unsafe fn unmap(address: usize, len: usize) {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_munmap, [address, len]) };
}

/// # Safety
/// The memory must be ours, and never be used.
pub unsafe fn forbid(address: usize, len: usize) {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_mprotect, [address, len, libc::PROT_NONE as usize]) };
}

/// Maps `len` bytes of the file behind a page once more, without needing its name. It needs Linux 5.13.
///
/// # Safety
/// The page must be an unchanged, private mapping of a file: it is read from the file again afterwards.
pub unsafe fn map_file_again(page: usize, len: usize) -> Option<usize> {
    let size = walk::arch::PAGE as usize;
    let (moving, keeping) = (libc::MREMAP_MAYMOVE as usize, libc::MREMAP_DONTUNMAP as usize);
    // SAFETY: the first call leaves the original in place, and the others touch only the new mapping.
    unsafe {
        let twin = checked(syscall(libc::SYS_mremap, [page, size, size, moving | keeping, 0]))?;
        let grown = checked(syscall(libc::SYS_mremap, [twin, size, len, moving]));
        if grown.is_none() {
            unmap(twin, size);
        }
        grown
    }
}
