//! Lets a late agent's recording end while other threads may be using it. They never wait: only the one that ends it does.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};

use crate::channel::Channel;
use crate::{process, sys};

const OPEN: u32 = 1 << 31;

/// With the number of passes that are out.
static STATE: AtomicU32 = AtomicU32::new(0);
static IS_LATE: AtomicBool = AtomicBool::new(false);

/// A copy of the agent is either preloaded or late, and never changes.
pub fn is_late() -> bool {
    IS_LATE.load(SeqCst)
}

/// Tells whether it was so before.
pub fn become_late() -> bool {
    IS_LATE.swap(true, SeqCst)
}

/// Runs `send` with the way to the recorder, if there is one. A late agent's could otherwise be unmapped meanwhile.
pub fn with_channel<T>(send: impl FnOnce(&Channel) -> T) -> Option<T> {
    let _pass = if is_late() { Some(pass()?) } else { None };
    process::channel().map(send)
}

/// While it exists, the recording's memory and the threads' states stay.
pub struct Pass(());

pub fn pass() -> Option<Pass> {
    STATE.fetch_update(SeqCst, SeqCst, |state| (state & OPEN != 0).then(|| state + 1)).ok().map(|_| Pass(()))
}

impl Drop for Pass {
    fn drop(&mut self) {
        if STATE.fetch_sub(1, SeqCst) == 1 {
            sys::futex_wake_all(&STATE);
        }
    }
}

pub fn open() {
    STATE.fetch_or(OPEN, SeqCst);
}

/// Waits until every pass is back, and tells whether it was open.
pub fn close() -> bool {
    let was_open = STATE.fetch_and(!OPEN, SeqCst) & OPEN != 0;
    sys::wait_while(&STATE, None, |passes| passes != 0);
    was_open
}

/// Like [`close`], where those who had passes no longer exist.
pub fn after_fork() -> bool {
    STATE.swap(0, SeqCst) & OPEN != 0
}
