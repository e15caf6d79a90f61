//! A signal stack's description, kept for later.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicUsize};

use libc::stack_t;

/// All zeros is none.
pub struct SavedStack {
    start: AtomicUsize,
    size: AtomicUsize,
    flags: AtomicI32,
}

impl SavedStack {
    pub fn get(&self) -> Option<stack_t> {
        let (ss_sp, ss_flags) = (self.start.load(Relaxed) as _, self.flags.load(Relaxed));
        Some(stack_t { ss_sp, ss_flags, ss_size: self.size.load(Relaxed) }).filter(|stack| stack.ss_size > 0)
    }

    pub fn set(&self, stack: &stack_t) {
        self.start.store(stack.ss_sp as usize, Relaxed);
        self.size.store(stack.ss_size, Relaxed);
        self.flags.store(stack.ss_flags, Relaxed);
    }
}
