//! Mappings.

use core::ffi::c_int;
use core::ptr::NonNull;

use super::raw::{checked, filled};
use crate::arch::syscall;

pub fn page_bytes() -> usize {
    // SAFETY: it has no preconditions, and leaves `errno` alone for an entry that every kernel gives.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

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

/// False if it has failed.
///
/// # Safety
/// No code may need an access that this takes away.
pub unsafe fn protect(address: usize, len: usize, access: c_int) -> bool {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_mprotect, [address, len, access as usize]) == 0 }
}

/// How many of these pages are not resident.
pub fn count_absent_pages(address: u64, count: usize) -> Option<usize> {
    let mut buffer = [0u8; protocol::heap::PAGES_PER_PROBE];
    let (states, len) = (buffer.get_mut(..count)?, count * page_bytes());
    // SAFETY: the kernel writes one byte for each page.
    checked(unsafe { syscall(libc::SYS_mincore, [address as usize, len, states.as_mut_ptr() as usize]) })?;
    Some(states.iter().filter(|&state| state & 1 == 0).count())
}

/// The calling thread's, so far.
pub fn page_faults() -> u64 {
    // SAFETY: the kernel writes one `rusage`.
    let usage = unsafe { filled(|usage| syscall(libc::SYS_getrusage, [libc::RUSAGE_THREAD as usize, usage])) };
    usage.map_or(0, |usage: libc::rusage| (usage.ru_minflt + usage.ru_majflt) as u64)
}

/// Maps `len` bytes of the file behind a page once more, without needing its name. It needs Linux 5.13.
///
/// # Safety
/// The page must be an unchanged, private mapping of a file: it is read from the file again afterwards.
pub unsafe fn map_file_again(page: usize, len: usize) -> Option<usize> {
    let size = page_bytes();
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
