//! The system calls that the agent makes for itself. None of them touches `errno`.

mod clocks;
mod files;
mod memory;
mod signals;
mod tasks;

use core::ffi::c_int;
use core::ptr;

pub use clocks::*;
pub use files::*;
pub use memory::*;
pub use signals::*;
pub use tasks::*;

fn checked(result: isize) -> Option<usize> {
    (!(-4095..0).contains(&result)).then_some(result as usize)
}

fn address<T>(value: &T) -> usize {
    ptr::from_ref(value) as usize
}

/// Runs a call that fills in a C structure.
///
/// # Safety
/// All zeros must be a valid `T`.
unsafe fn filled<T>(call: impl FnOnce(usize) -> isize) -> Option<T> {
    // SAFETY: the caller vouches for it.
    let mut value: T = unsafe { core::mem::zeroed() };
    checked(call(&raw mut value as usize)).map(|_| value)
}

pub fn errno() -> c_int {
    // SAFETY: every thread has one.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: every thread has one.
    unsafe { *libc::__errno_location() = value };
}
