//! Arguments and results of raw system calls.

use core::ptr;

pub fn checked(result: isize) -> Option<usize> {
    (!(-4095..0).contains(&result)).then_some(result as usize)
}

pub fn address<T>(value: &T) -> usize {
    ptr::from_ref(value) as usize
}

/// Runs a call that fills in a C structure.
///
/// # Safety
/// All zeros must be a valid `T`.
pub unsafe fn filled<T>(call: impl FnOnce(usize) -> isize) -> Option<T> {
    // SAFETY: the caller vouches for it.
    let mut value: T = unsafe { core::mem::zeroed() };
    checked(call(&raw mut value as usize)).map(|_| value)
}
