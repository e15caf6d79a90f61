//! The unwind cache: the outer frames of a thread's previous walk. Most of a stack stays as it was, and need not be walked again.
//!
//! A walk depends only on the registers, the stack above and the code that is loaded. So where a new walk comes to a
//! frame with the same registers, and nothing above that frame has changed, it would go on just as the last one did.

use protocol::arch::{CALLEE_SAVED, Registers};
use walk::hash;

use crate::NativeFrame;

#[derive(Default)]
pub struct UnwindCache {
    /// Root first, each with its [`fingerprint`].
    frames: Vec<(NativeFrame, u64)>,
    /// No word from this address on was read for these frames. A thread's own variables, which do change, lie there.
    read_end: u64,
    /// See [`AddressSpace::generation`](crate::AddressSpace::generation).
    generation: u64,
}

/// Of the registers that a caller has.
pub fn fingerprint(registers: &Registers) -> u64 {
    let start = hash::mix(registers.pc(), registers.sp());
    CALLEE_SAVED.iter().fold(start, |seed, &register| match registers.get(register) {
        Some(value) => hash::mix(seed, value),
        None => !seed,
    })
}

impl UnwindCache {
    pub fn read_end(&self) -> u64 {
        self.read_end
    }

    /// Forgets the frames that lie below the end of a change to the stack, or all of them if the code has changed.
    pub fn invalidate(&mut self, changed_end: u64, generation: u64) {
        let is_same_code = std::mem::replace(&mut self.generation, generation) == generation;
        self.frames.truncate(self.frames.partition_point(|(frame, _)| is_same_code && frame.sp >= changed_end));
    }

    /// Whether the walk has met the cached frames. It has left behind the frames below.
    pub(crate) fn meets(&mut self, sp: u64, fingerprint: u64) -> bool {
        while self.frames.pop_if(|(frame, known)| frame.sp < sp || (frame.sp == sp && *known != fingerprint)).is_some()
        {
        }
        self.frames.last().is_some_and(|(frame, _)| frame.sp == sp)
    }

    pub(crate) fn clear(&mut self) {
        self.frames.clear();
    }

    /// Innermost first.
    pub(crate) fn frames(&self) -> impl Iterator<Item = NativeFrame> {
        self.frames.iter().rev().map(|&(frame, _)| frame)
    }

    /// Adds frames below those that it has, root first.
    pub(crate) fn extend(&mut self, frames: impl Iterator<Item = (NativeFrame, u64)>, read_end: u64) {
        self.read_end = if self.frames.is_empty() { read_end } else { self.read_end.max(read_end) };
        self.frames.extend(frames);
    }
}
