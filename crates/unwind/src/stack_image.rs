//! The recorder's copy of one thread's stack, which each sample brings up to date.

use protocol::record::Span;
use walk::Memory;

/// Twice what an agent ever sends.
const MAX_BYTES: u64 = 32 << 20;

/// What one sample has copied of a native stack. Each piece is an address and the bytes there.
#[derive(Debug, Default)]
pub struct StackUpdate {
    /// The part of the thread's own stack that is known.
    pub extent: Span,
    /// The pieces of that which have changed since the thread's previous sample.
    pub changes: Vec<(u64, Vec<u8>)>,
    /// From the stack pointer on, if that lies outside `extent`, as it does on a coroutine's stack.
    pub top: (u64, Vec<u8>),
}

impl Memory for StackUpdate {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let mut pieces = self.changes.iter().chain([&self.top]);
        pieces.find_map(|(start, bytes)| bytes.as_slice().read(address.checked_sub(*start)?, buffer))
    }
}

#[derive(Default)]
pub struct StackImage {
    /// The address just after the last byte. A stack grows at its start.
    end: u64,
    bytes: Vec<u8>,
}

/// The stack as it was at one sample.
pub struct StackView<'a> {
    own: (u64, &'a [u8]),
    top: (u64, &'a [u8]),
}

impl StackImage {
    /// Also returns the end of the highest change that starts below `limit`.
    pub fn update<'a>(&'a mut self, update: &'a StackUpdate, limit: u64) -> (StackView<'a>, u64) {
        let span =
            Some(update.extent).filter(|span| span.len <= MAX_BYTES && span.end() >= span.len.next_power_of_two());
        let span = span.unwrap_or_default();
        let mut changed_end = if span.len > 0 && span.end() == self.end { 0 } else { u64::MAX };
        if span.len > 0 {
            self.cover(span);
            let start = self.end - self.bytes.len() as u64;
            for &(address, ref bytes) in &update.changes {
                let place = address
                    .checked_sub(start)
                    .and_then(|offset| self.bytes.get_mut(offset as usize..)?.get_mut(..bytes.len()));
                let Some(place) = place else { continue };
                let watched = place.len().min(limit.saturating_sub(address) as usize);
                if address + watched as u64 > changed_end
                    && let Some(len) = up_to_last_difference(&place[..watched], bytes)
                {
                    changed_end = changed_end.max(address + len as u64);
                }
                place.copy_from_slice(bytes);
            }
        }
        let own = (span.address, &self.bytes[self.bytes.len() - span.len as usize..]);
        (StackView { own, top: (update.top.0, &update.top.1) }, changed_end)
    }

    fn cover(&mut self, span: Span) {
        if self.end != span.end() {
            *self = Self { end: span.end(), bytes: Vec::new() };
        }
        if let Some(missing @ 1..) = (span.len as usize).next_power_of_two().checked_sub(self.bytes.len()) {
            self.bytes.splice(0..0, std::iter::repeat_n(0, missing));
        }
    }
}

fn up_to_last_difference(old: &[u8], new: &[u8]) -> Option<usize> {
    const PIECE: usize = 64;
    let mut pieces = old.chunks(PIECE).zip(new[..old.len()].chunks(PIECE));
    pieces.rposition(|(old, new)| old != new).map(|index| old.len().min((index + 1) * PIECE))
}

impl<'a> StackView<'a> {
    pub fn is_own(&self, address: u64) -> bool {
        address.wrapping_sub(self.own.0) < self.own.1.len() as u64
    }

    fn slice(&self, address: u64, len: usize) -> Option<&'a [u8]> {
        let within = |(start, bytes): (u64, &'a [u8])| bytes.get(address.checked_sub(start)? as usize..)?.get(..len);
        within(self.own).or_else(|| within(self.top))
    }

    /// Whether a word between these addresses holds `value`.
    pub fn holds(&self, from: u64, to: u64, value: u64) -> bool {
        let bytes = self.slice(from, to.saturating_sub(from) as usize).unwrap_or_default();
        bytes.as_chunks::<8>().0.contains(&value.to_ne_bytes())
    }
}

impl Memory for StackView<'_> {
    #[inline]
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.slice(address, buffer.len()).map(|bytes| buffer.copy_from_slice(bytes))
    }
}
