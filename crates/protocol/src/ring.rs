//! A ring of records in shared memory, with many writers and one reader. No one ever waits.
//!
//! A writer claims space by moving the head, fills it, and then stamps it with its position. The reader stops at the
//! first record without a stamp. Positions never repeat, so an old stamp is never mistaken for a new one.
//!
//! The ring is large enough for the deepest stack, but writers turn back early, after a *lap*, while the reader keeps
//! up. So only the first pages are normally touched.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// The stamp, then the length and the kind. Records are aligned to this too.
const HEADER_BYTES: u64 = 16;
const STAMP_KEY: u64 = 0xc0de_5a3b_1e57_a3b5;
const PADDING: u32 = 0;

/// All zeros is an empty ring that turns back only at its end.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    head: AtomicU64,
    tail: AtomicU64,
    pub lap_bytes: AtomicU64,
    /// Not 0 while a thread takes a record. A second reader could hand the bytes back to a writer under the first.
    has_reader: AtomicU32,
}

impl Control {
    pub fn reset(&self) {
        [&self.head, &self.tail, &self.lap_bytes].iter().for_each(|field| field.store(0, Relaxed));
        self.has_reader.store(0, Relaxed);
    }
}

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    control: &'a Control,
    data: NonNull<u8>,
    capacity: u64,
}

// SAFETY: the protocol gives each byte to one thread at a time, and orders each handover through atomics.
unsafe impl Send for Ring<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Ring<'_> {}

/// The other side wrote something that is no record.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt;

impl<'a> Ring<'a> {
    /// `words` must start as zeros, and number a power of two, at least four.
    ///
    /// # Safety
    /// While a record is being written or taken, nothing may write to its words but a ring with the same `control`.
    pub unsafe fn new(control: &'a Control, words: &'a [AtomicU64]) -> Option<Self> {
        let capacity = size_of_val(words) as u64;
        let fits = words.len() >= 4 && words.len().is_power_of_two() && capacity <= u32::MAX.into();
        fits.then(|| Self { control, data: NonNull::from(words).cast(), capacity })
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Whether space has been claimed that the reader has not got past.
    pub fn has_backlog(&self) -> bool {
        self.control.head.load(Acquire) != self.control.tail.load(Acquire)
    }

    /// Space for a record of `len` bytes, unless the ring is full. `kind` must not be 0.
    pub fn reserve(&self, kind: u32, len: usize) -> Option<Reservation<'a>> {
        let size = (len as u64).checked_add(HEADER_BYTES).filter(|&size| size <= self.capacity)?;
        let size = size.next_multiple_of(HEADER_BYTES);
        let lap = self.control.lap_bytes.load(Relaxed).min(self.capacity);
        loop {
            let tail = self.control.tail.load(Acquire);
            let head = self.control.head.load(Acquire);
            let (offset, backlog) = (self.offset(head), head.checked_sub(tail)?);
            let free_at_start = offset.saturating_sub(backlog);
            let lap_done = lap > 0 && offset >= lap && free_at_start >= (lap / 4 * 3).max(2 * size);
            let skipped = if lap_done || offset + size > self.capacity { self.capacity - offset } else { 0 };
            if backlog.saturating_add(skipped + size) > self.capacity {
                if self.control.tail.load(Acquire) == tail {
                    return None;
                }
                continue;
            }
            let start = head.checked_add(skipped)?;
            if self.control.head.compare_exchange_weak(head, start.checked_add(size)?, AcqRel, Relaxed).is_ok() {
                if skipped > 0 {
                    self.stamp(head, PADDING, skipped - HEADER_BYTES);
                }
                return Some(Reservation { ring: *self, position: start, kind, len, done: false, bytes: PhantomData });
            }
        }
    }

    /// Copies the oldest record into the buffer that `make` gives for its length, and returns it with its kind.
    /// It finds none while another thread is reading.
    pub fn take<B: AsMut<[u8]>>(&self, make: impl FnOnce(usize) -> B) -> Result<Option<(u32, B)>, Corrupt> {
        if self.control.has_reader.swap(1, Acquire) != 0 {
            return Ok(None);
        }
        let taken = self.take_as_sole_reader(make);
        self.control.has_reader.store(0, Release);
        taken
    }

    fn take_as_sole_reader<B: AsMut<[u8]>>(&self, make: impl FnOnce(usize) -> B) -> Result<Option<(u32, B)>, Corrupt> {
        loop {
            let tail = self.control.tail.load(Relaxed);
            let [stamp, description] = self.header(tail);
            if stamp.load(Acquire) != tail ^ STAMP_KEY {
                return Ok(None);
            }
            let description = description.load(Relaxed);
            let (kind, len) = ((description >> 32) as u32, description & u64::from(u32::MAX));
            if self.offset(tail) + HEADER_BYTES + len > self.capacity {
                return Err(Corrupt);
            }
            let next = tail.wrapping_add((HEADER_BYTES + len).next_multiple_of(HEADER_BYTES));
            if kind == PADDING {
                self.control.tail.store(next, Release);
                continue;
            }
            let mut record = make(len as usize);
            let bytes = record.as_mut().get_mut(..len as usize).ok_or(Corrupt)?;
            // SAFETY: the bytes were checked to lie inside the ring, and the stamp handed them to the reader.
            unsafe { self.payload(tail).copy_to_nonoverlapping(NonNull::from(bytes).cast(), len as usize) };
            self.control.tail.store(next, Release);
            return Ok(Some((kind, record)));
        }
    }

    /// Always aligned and inside the ring, whatever the other side stored as a position.
    fn offset(&self, position: u64) -> u64 {
        position & (self.capacity - HEADER_BYTES)
    }

    fn header(&self, position: u64) -> &[AtomicU64; 2] {
        // SAFETY: an offset is aligned and leaves room for a header, and the memory was lent as atomics.
        unsafe { self.data.add(self.offset(position) as usize).cast().as_ref() }
    }

    fn payload(&self, position: u64) -> NonNull<u8> {
        // SAFETY: a header ends at the end of the ring at the latest.
        unsafe { self.data.add((self.offset(position) + HEADER_BYTES) as usize) }
    }

    fn stamp(&self, position: u64, kind: u32, len: u64) {
        let [stamp, description] = self.header(position);
        description.store(u64::from(kind) << 32 | len, Relaxed);
        stamp.store(position ^ STAMP_KEY, Release);
    }
}

/// The bytes of one record. Unless it is committed, the reader skips it.
pub struct Reservation<'a> {
    ring: Ring<'a>,
    position: u64,
    kind: u32,
    len: usize,
    done: bool,
    bytes: PhantomData<&'a mut [u8]>,
}

impl Reservation<'_> {
    pub fn commit(mut self) {
        self.done = true;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.ring.stamp(self.position, if self.done { self.kind } else { PADDING }, self.len as u64);
    }
}

impl Deref for Reservation<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `reserve` gave these bytes, which lie inside the ring, to this reservation alone.
        unsafe { core::slice::from_raw_parts(self.ring.payload(self.position).as_ptr(), self.len) }
    }
}

impl DerefMut for Reservation<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { core::slice::from_raw_parts_mut(self.ring.payload(self.position).as_ptr(), self.len) }
    }
}
