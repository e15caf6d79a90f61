//! How often the collector wakes and hands over. Waking with cold caches costs more than a round's samples do.

use walk::record::kind;

use super::Event;
use super::event::Batch;

/// For this long each round is handed over at once, so that debug information is read while a short program runs.
const OPENING_NS: u64 = 200_000_000;
const OPENING_WAIT_NS: u64 = 4_000_000;
const WAIT_NS: u64 = 10_000_000;
const SEND_EVERY_NS: u64 = 40_000_000;
/// After this long with nothing but a few samples, the collector wakes only to hand over.
const CALM_AFTER_NS: u64 = 1_000_000_000;
/// More than this in a batch is not few: longer rounds would make the program touch more of its ring.
const CALM_BYTES: usize = 128 << 10;

pub struct Cadence {
    start_ns: u64,
    news_ns: u64,
}

impl Cadence {
    pub fn new(now_ns: u64) -> Self {
        Self { start_ns: now_ns, news_ns: now_ns }
    }

    /// Takes note of a batch that is handed over, and tells when the next is due.
    pub fn sent(&mut self, batch: &Batch, now_ns: u64) -> u64 {
        let is_routine = |event: &Event| matches!(event, Event::Record { kind: kind::SAMPLE | kind::CODE, .. });
        if batch.bytes > CALM_BYTES || !batch.events.iter().all(|(_, event)| is_routine(event)) {
            self.news_ns = now_ns;
        }
        if now_ns - self.start_ns < OPENING_NS { now_ns } else { now_ns + SEND_EVERY_NS }
    }

    pub fn longest_wait_ns(&self, now_ns: u64, may_rest: bool) -> u64 {
        if now_ns - self.start_ns < OPENING_NS {
            OPENING_WAIT_NS
        } else if may_rest && now_ns - self.news_ns >= CALM_AFTER_NS {
            SEND_EVERY_NS
        } else {
            WAIT_NS
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(kind: u32) -> Batch {
        Batch { events: vec![(0, Event::Record { kind, bytes: Vec::new() })], bytes: 0 }
    }

    #[test]
    fn a_new_thread_ends_the_calm() {
        let (mut cadence, now_ns) = (Cadence::new(0), 2 * CALM_AFTER_NS);
        cadence.sent(&batch(kind::SAMPLE), now_ns);
        assert_eq!(cadence.longest_wait_ns(now_ns, true), SEND_EVERY_NS);
        assert_eq!(cadence.longest_wait_ns(now_ns, false), WAIT_NS);
        cadence.sent(&batch(kind::THREAD_START), now_ns);
        assert_eq!(cadence.longest_wait_ns(now_ns, true), WAIT_NS);
    }
}
