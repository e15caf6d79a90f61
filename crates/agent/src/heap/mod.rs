//! Sampling allocations by bytes.
//!
//! Every hook has the same two fast paths, and both end in a tail call. An allocation subtracts its size from the
//! thread's [countdown], and a `free` looks at one byte of the table of sampled [blocks]. Only a hit does more.

mod blocks;
mod countdown;
mod hooks;
mod next;
mod patch;
mod python;
mod report;
mod thinning;

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use crate::channel::Channel;
use crate::gate;

type Block = *mut c_void;

/// A block of this many mean intervals is sampled 49 times in 50.
const NEAR_CERTAIN_INTERVALS: u64 = 4;
/// `realloc` may change such a block by this part of its size before it is sampled again. A string that grows by a
/// few bytes at a time would otherwise take a stack for each.
const UNREPORTED_PART: u64 = 64;

/// For a preloaded agent that has just joined a session.
pub fn start(channel: &Channel) {
    if let Some(interval) = prepare(channel) {
        python::await_start();
        countdown::set_interval(interval);
    }
}

/// For a late agent. The caller must be a thread of the interpreter, with the GIL.
pub fn start_late(channel: &Channel) {
    if let Some(interval) = prepare(channel) {
        patch::install();
        python::wrap_late();
        countdown::set_interval(interval);
    }
}

/// Undoes [`start_late`], under the same condition.
pub fn stop_late() {
    if countdown::interval() != 0 {
        gate::with_channel(report::residency);
        countdown::set_interval(0);
        python::unwrap();
        patch::remove();
    }
}

fn prepare(channel: &Channel) -> Option<u64> {
    let interval = Some(channel.header.allocation_interval.load(Relaxed)).filter(|&interval| interval != 0)?;
    thinning::CLASSES.reset();
    blocks::prepare().map(|()| interval)
}

/// With the parent's random numbers, all children would make the same error.
pub fn after_fork() {
    countdown::reseed();
}

/// A library whose functions we call may have gone.
pub fn after_dlclose() {
    python::forget_library();
    hooks::ALL.iter().copied().flatten().for_each(|hook| hook.forget_if_unloaded());
}

/// Counts an allocation. If it is sampled, this gives the size to record.
fn count(size: usize) -> Option<u64> {
    if countdown::passes(size) { None } else { countdown::expire(size, python::is_starting) }
}

/// Runs a call that gives a new block of `size` bytes.
#[inline(always)]
fn allocate(size: usize, call: impl FnOnce() -> Block) -> Block {
    #[cold]
    #[inline(never)]
    fn slowly(size: usize, call: impl FnOnce() -> Block) -> Block {
        let due = count(size);
        let block = call();
        due.into_iter().for_each(|size| report::allocation(block, size, 0));
        block
    }
    if countdown::passes(size) { call() } else { slowly(size, call) }
}

/// Runs a call that may or may not get its block from another hook, and tells whether none has counted it.
#[inline(always)]
fn uncounted(call: impl FnOnce() -> Block) -> (Block, bool) {
    let before = countdown::left();
    let block = call();
    (block, countdown::left() == before)
}

/// Runs a call that frees a block. Afterwards another thread could have its address, so it is reported first.
#[inline(always)]
fn release(block: Block, call: impl FnOnce()) {
    #[cold]
    #[inline(never)]
    fn slowly(block: Block, call: impl FnOnce()) {
        blocks::take(block).into_iter().for_each(|entry| report::free(entry, report::untouched_bytes(block, entry)));
        call();
    }
    if blocks::may_have(block) { slowly(block, call) } else { call() }
}

/// Runs a call that replaces `old`, which may be null, with a block of `size` bytes.
#[inline(always)]
fn reallocate(old: Block, size: usize, old_size: fn(Block) -> usize, call: impl FnOnce() -> Block) -> Block {
    #[cold]
    #[inline(never)]
    fn slowly(old: Block, size: usize, old_size: fn(Block) -> usize, call: impl FnOnce() -> Block) -> Block {
        let entry = blocks::take(old);
        let is_slight = entry.is_some_and(|entry| {
            entry.is_reported()
                && entry.size >= NEAR_CERTAIN_INTERVALS * countdown::interval()
                && entry.size.abs_diff(size as u64) < entry.size / UNREPORTED_PART
        });
        let due = if is_slight { Some(size as u64) } else { count(size) };
        let reused = match entry {
            Some(entry) => entry.size,
            None => {
                if due.is_some() && !old.is_null() {
                    old_size(old) as u64
                } else {
                    0
                }
            }
        };
        let untouched = entry.filter(|_| !is_slight).map_or(0, |entry| report::untouched_bytes(old, entry));

        let new = call();
        let is_unchanged = if new.is_null() { size > 0 } else { is_slight && new == old };
        entry
            .filter(|&entry| !(is_unchanged && blocks::insert(old, entry)))
            .into_iter()
            .for_each(|entry| report::free(entry, untouched));
        due.filter(|_| !is_unchanged).into_iter().for_each(|size| report::allocation(new, size, reused));
        new
    }
    if !blocks::may_have(old) && countdown::passes(size) { call() } else { slowly(old, size, old_size, call) }
}
