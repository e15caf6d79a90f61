//! Lets a recording end while other threads may be using it. They never wait: only the one that ends it does.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use crate::sys;

const OPEN: u32 = 1 << 31;

/// With the number of passes that are out.
static STATE: AtomicU32 = AtomicU32::new(0);

/// While it exists, the recording's memory and the threads' states stay.
pub struct Pass(());

pub fn pass() -> Option<Pass> {
    STATE.fetch_update(SeqCst, SeqCst, |state| (state & OPEN != 0).then(|| state + 1)).ok().map(|_| Pass(()))
}

impl Drop for Pass {
    fn drop(&mut self) {
        STATE.fetch_sub(1, SeqCst);
    }
}

pub fn open() {
    STATE.fetch_or(OPEN, SeqCst);
}

/// Waits until every pass is back, and tells whether it was open.
pub fn close() -> bool {
    let was_open = STATE.fetch_and(!OPEN, SeqCst) & OPEN != 0;
    while STATE.load(SeqCst) != 0 {
        sys::sleep_a_millisecond();
    }
    was_open
}

/// Like [`close`], where those who had passes no longer exist.
pub fn after_fork() -> bool {
    STATE.swap(0, SeqCst) & OPEN != 0
}
