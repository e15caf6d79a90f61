//! A lock that is never waited for, and so can be taken in a signal handler.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

/// All zeros is an open lock, if that is a valid `T`.
#[repr(C)]
pub struct TryLock<T> {
    is_locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder of the lock reaches the value.
unsafe impl<T: Send> Sync for TryLock<T> {}

impl<T> TryLock<T> {
    /// Nothing if another thread holds the lock, or the code that the caller has interrupted does.
    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.is_locked.swap(true, Acquire) {
            return None;
        }
        // SAFETY: we hold the lock.
        let result = work(unsafe { &mut *self.value.get() });
        self.is_locked.store(false, Release);
        Some(result)
    }

    /// # Safety
    /// Any holder must be gone, as other threads are after `fork`.
    pub unsafe fn force_open(&self) {
        self.is_locked.store(false, Release);
    }
}
