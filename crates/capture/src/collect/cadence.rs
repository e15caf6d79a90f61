//! How often the collector wakes and hands over. Waking with cold caches costs more than a round's samples do.

use super::Event;
use super::event::Batch;

/// For this long each round is handed over at once, so that debug information is read while a short program runs.
const OPENING_NS: u64 = 200_000_000;
const OPENING_WAIT_NS: u64 = 4_000_000;
const WAIT_NS: u64 = 10_000_000;
const SEND_EVERY_NS: u64 = 40_000_000;
const SEND_BYTES: usize = 1 << 20;
/// After this long with nothing but samples, the collector is calm.
const CALM_AFTER_NS: u64 = 1_000_000_000;
/// It then waits for this many of a thread's samples, but not so long that a pool's call could pass unseen.
const CALM_PERIODS: u64 = 60;
const CALM_WAIT_NS: u64 = 125_000_000;
/// Nor for more bytes than this, since longer rounds make the program touch more of its ring.
const CALM_BYTES: u64 = 256 << 10;
const CALM_SEND_EVERY_NS: u64 = 240_000_000;

pub struct Cadence {
    start_ns: u64,
    news_ns: u64,
    sent_ns: u64,
    /// How many of the batch's events have been looked at.
    seen: usize,
    /// How long the last batch took for [`CALM_BYTES`].
    filling_ns: u64,
}

impl Cadence {
    pub fn new(now_ns: u64) -> Self {
        Self { start_ns: now_ns, news_ns: now_ns, sent_ns: now_ns, seen: 0, filling_ns: 0 }
    }

    /// Takes note of what a round has added to the batch, and tells whether that is to be handed over.
    pub fn is_due(&mut self, batch: &Batch, now_ns: u64) -> bool {
        let is_routine = |(_, event): &(u32, Event)| {
            matches!(
                event,
                Event::Sample(_) | Event::OffCpu(_) | Event::Code(_) | Event::Memory { .. } | Event::Period { .. }
            )
        };
        if !batch.events.iter().skip(std::mem::replace(&mut self.seen, batch.events.len())).all(is_routine) {
            self.news_ns = now_ns;
        }
        let every_ns = if self.is_calm(now_ns) { CALM_SEND_EVERY_NS } else { SEND_EVERY_NS };
        now_ns - self.start_ns < OPENING_NS || now_ns - self.sent_ns >= every_ns || batch.bytes >= SEND_BYTES
    }

    pub fn sent(&mut self, batch: &Batch, now_ns: u64) {
        self.filling_ns = (now_ns - self.sent_ns).saturating_mul(CALM_BYTES) / batch.bytes.max(1) as u64;
        (self.sent_ns, self.seen) = (now_ns, 0);
    }

    /// `period_ns` is that of sampling, if the collector may rest.
    pub fn longest_wait_ns(&self, now_ns: u64, period_ns: Option<u64>) -> u64 {
        if now_ns - self.start_ns < OPENING_NS {
            return OPENING_WAIT_NS;
        }
        let period_ns = period_ns.filter(|_| self.is_calm(now_ns)).unwrap_or(0);
        (CALM_PERIODS * period_ns).min(self.filling_ns).clamp(WAIT_NS, CALM_WAIT_NS)
    }

    fn is_calm(&self, now_ns: u64) -> bool {
        now_ns - self.news_ns >= CALM_AFTER_NS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn calm(bytes: usize) -> Cadence {
        let (mut cadence, batch) = (Cadence::new(0), Batch { events: vec![(0, Event::Sample(Box::default()))], bytes });
        assert!(cadence.is_due(&batch, 2000 * MS));
        cadence.sent(&batch, 2000 * MS);
        cadence
    }

    #[test]
    fn it_rests_longer_at_lower_rates_and_with_fewer_bytes() {
        let wait_ms = |bytes, period_ns| calm(bytes).longest_wait_ns(2000 * MS, period_ns) / MS;
        assert_eq!([wait_ms(0, None), wait_ms(0, Some(MS)), wait_ms(0, Some(10 * MS))], [10, 60, 125]);
        assert_eq!(wait_ms(25 << 20, Some(MS)), 20);
    }

    #[test]
    fn a_new_thread_ends_the_calm() {
        let (mut cadence, mut batch) = (calm(0), Batch::default());
        assert!(!cadence.is_due(&batch, 2100 * MS));
        batch.events.push((0, Event::ThreadStarted { tid: 1 }));
        assert!(cadence.is_due(&batch, 2100 * MS));
        assert_eq!(cadence.longest_wait_ns(2100 * MS, Some(MS)), WAIT_NS);
    }
}
