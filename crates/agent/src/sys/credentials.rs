//! Who the process is, and what it may do.

use crate::arch::syscall;

pub fn real_user() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_getuid, []) as u32 }
}

/// Whether the effective user or group is not the real one. The loader then ignores preloads.
pub fn acts_as_another() -> bool {
    // SAFETY: they take no arguments.
    let id = |call| unsafe { syscall(call, []) };
    id(libc::SYS_getuid) != id(libc::SYS_geteuid) || id(libc::SYS_getgid) != id(libc::SYS_getegid)
}

pub fn has_seccomp_filter() -> bool {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_GET_SECCOMP as usize]) == libc::SECCOMP_MODE_FILTER as isize }
}
