//! One process's slot in the session, and the ring through which it sends.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use walk::Memory;
use walk::record::Span;
use walk::ring::Ring;
use walk::session::{self, Header, Shared, Slot};

use crate::sys::{self, File};
use crate::text::append;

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
    pub fn claim(shared: &'static Shared, file: &File) -> Option<Self> {
        let header = &shared.header;
        let slots = shared.slots.iter().take(header.slot_count.load(Relaxed) as usize);
        let claim = |slot: &Slot| slot.state.compare_exchange(session::FREE, session::CLAIMED, AcqRel, Relaxed).is_ok();
        let (index, slot) = slots.enumerate().find(|(_, slot)| claim(slot))?;
        header.slots_reached.fetch_max(index as u32 + 1, Release);

        let len = header.ring_bytes.load(Relaxed);
        let Some(data) = file.map_shared(Header::ring_offset(index, len), len as usize) else {
            slot.state.store(session::FREE, Release);
            return None;
        };
        // SAFETY: the mapping is this long, aligned, and stays until the channel is given up after a `fork`.
        let words = unsafe { core::slice::from_raw_parts(data.cast::<AtomicU64>().as_ptr(), len as usize / 8) };
        sys::never_dump(data.as_ptr() as usize, len as usize);
        slot.ring.lap_bytes.store(session::FIRST_LAP_BYTES, Relaxed);
        Some(Self { header, slot, ring: Ring::new(&slot.ring, words)?, ring_address: data.as_ptr() as usize })
    }

    /// # Safety
    /// No copy of it may be used again.
    pub unsafe fn unmap(self) {
        // SAFETY: the caller vouches for it.
        unsafe { sys::unmap(self.ring_address, self.ring.capacity() as usize) };
    }

    /// Gives the recorder up to a second to act on all that was sent. It ends each round by collecting lost time.
    pub fn await_recorder(&self) {
        const ROUNDS: usize = 2;
        let mut patience_ms = 0..1000;
        for _ in 0..ROUNDS {
            self.slot.lost_ns.fetch_add(1, AcqRel);
            sys::ring_bell(&self.header.bell);
            let is_busy = || self.slot.lost_ns.load(Acquire) != 0 && self.header.closed.load(Acquire) == 0;
            while is_busy() && patience_ms.next().is_some() {
                sys::sleep_a_millisecond();
            }
        }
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
