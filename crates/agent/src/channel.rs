//! One process's slot in the session, and the ring through which it sends.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use protocol::record::Span;
use protocol::ring::Ring;
use protocol::session::{self, Header, Shared, Slot};
use walk::Memory;

use crate::sys::{self, File};
use crate::text::append;

/// The program must go on even if the recorder is stopped or gone.
const PATIENCE_NS: u64 = 1_000_000_000;

/// The way to the recorder.
#[derive(Clone, Copy)]
pub struct Channel {
    pub header: &'static Header,
    pub slot: &'static Slot,
    pub ring: Ring<'static>,
    ring_address: usize,
}

#[derive(PartialEq, Eq)]
pub enum Unsent {
    RingFull,
    Unreadable,
}

impl Channel {
    /// Without the session's file, the ring is reached from the mapping of its header.
    pub fn claim(shared: &'static Shared, file: Option<&File>) -> Option<Self> {
        let header = &shared.header;
        let slots = shared.slots.iter().take(header.slot_count.load(Relaxed) as usize);
        let claim = |slot: &Slot| slot.state.compare_exchange(session::FREE, session::CLAIMED, AcqRel, Relaxed).is_ok();
        let (index, slot) = slots.enumerate().find(|(_, slot)| claim(slot))?;
        header.slots_reached.fetch_max(index as u32 + 1, Release);

        let len = header.ring_bytes.load(Relaxed);
        let offset = Header::ring_offset(index, len);
        let data = match file {
            Some(file) => file.map_shared(offset, len as usize),
            None => sys::map_beyond(core::ptr::from_ref(shared) as usize, offset, len as usize),
        };
        let Some(data) = data else {
            slot.state.store(session::FREE, Release);
            return None;
        };
        // SAFETY: the mapping is this long, aligned, and stays until the channel is given up after a `fork`.
        let words = unsafe { core::slice::from_raw_parts(data.cast::<AtomicU64>().as_ptr(), len as usize / 8) };
        sys::never_dump(data.as_ptr() as usize, len as usize);
        slot.ring.lap_bytes.store(session::FIRST_LAP_BYTES, Relaxed);
        // SAFETY: the slot is ours, so nothing else writes to its ring.
        let ring = unsafe { Ring::new(&slot.ring, words) }?;
        Some(Self { header, slot, ring, ring_address: data.as_ptr() as usize })
    }

    /// # Safety
    /// No copy of it may be used again.
    pub unsafe fn unmap(self) {
        // SAFETY: the caller vouches for it.
        unsafe { sys::unmap(self.ring_address, self.ring.capacity() as usize) };
    }

    /// Gives the recorder up to a second to act on all that was sent.
    pub fn await_recorder(&self) {
        let request = self.slot.flushes_requested.fetch_add(1, AcqRel).wrapping_add(1);
        sys::notify(&self.header.wakeups);
        let is_due = |served: u32| (served.wrapping_sub(request) as i32) < 0 && self.header.closed.load(Acquire) == 0;
        sys::wait_while(&self.slot.flushes_served, Some(PATIENCE_NS), is_due);
    }

    /// Gives the recorder up to a second to find the interpreter. One that it does not know takes all of that.
    pub fn await_interpreter(&self) {
        sys::wait_while(self.slot.interpreter.futex(), Some(PATIENCE_NS), |ready| ready == 0);
    }

    /// Maps the pages of the first lap in one go, which is cheaper than a fault for each.
    pub fn prefault(&self) {
        sys::populate(self.ring_address, session::FIRST_LAP_BYTES.min(self.ring.capacity()) as usize);
    }

    /// Sends a record made of these parts, unless the ring is full.
    pub fn send(&self, kind: u32, parts: &[&[u8]]) -> Option<()> {
        self.send_with(kind, parts, &&[][..], core::iter::empty()).ok()
    }

    /// Like [`Self::send`], with copies of these spans of `memory` after the parts.
    pub fn send_with(
        &self,
        kind: u32,
        parts: &[&[u8]],
        memory: &impl Memory,
        mut spans: impl Iterator<Item = Span> + Clone,
    ) -> Result<(), Unsent> {
        let len = parts.iter().map(|part| part.len()).chain(spans.clone().map(|span| span.len as usize)).sum();
        let mut record = self.ring.reserve(kind, len).ok_or(Unsent::RingFull)?;
        let mut rest = &mut record[..];
        let written = parts.iter().try_for_each(|part| append(&mut rest, part)).and_then(|()| {
            spans.try_for_each(|span| memory.read(span.address, rest.split_off_mut(..span.len as usize)?))
        });
        written.map(|()| record.commit()).ok_or(Unsent::Unreadable)
    }
}
