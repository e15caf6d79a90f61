//! Processes and threads.

use core::ffi::CStr;

use super::raw::filled;
use crate::arch::syscall;

pub fn pid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_getpid, []) as u32 }
}

pub fn parent_pid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_getppid, []) as u32 }
}

pub fn tid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_gettid, []) as u32 }
}

pub fn pthread() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

pub fn thread_exists(tid: u32) -> bool {
    // SAFETY: signal 0 sends nothing.
    unsafe { syscall(libc::SYS_tgkill, [pid() as usize, tid as usize, 0]) == 0 }
}

/// The head of a thread's list of robust mutexes. Thread 0 is the caller.
pub fn robust_list(tid: u32) -> Option<u64> {
    let mut len = 0usize;
    // SAFETY: the kernel writes one word to each.
    unsafe { filled(|head| syscall(libc::SYS_get_robust_list, [tid as usize, head, &raw mut len as usize])) }
}

/// Replaces the process that was allowed before. Without Yama it does nothing.
pub fn allow_reading_by(pid: u32) {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_SET_PTRACER as usize, pid as usize]) };
}

pub fn process_exists(pid: u32) -> bool {
    // SAFETY: signal 0 sends nothing.
    unsafe { syscall(libc::SYS_kill, [pid as usize, 0]) != -libc::ESRCH as isize }
}

pub fn set_thread_name(name: &CStr) {
    // SAFETY: the kernel reads the name.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_SET_NAME as usize, name.as_ptr() as usize]) };
}

pub fn thread_name() -> [u8; 16] {
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { filled(|name| syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, name])) }.unwrap_or_default()
}
