//! Noticing that threads were looked at too seldom to know where they waited.

use profile::Note;

/// A look is late after this many of its periods, and never sooner than after this long.
const LATE_PERIODS: u64 = 3;
const EARLIEST_LATE_NS: u64 = 4_000_000;
const NOTABLE_SHARE: f64 = 0.15;
const NOTABLE_NS: u64 = 100_000_000;

/// Over the looks at all threads that are not idle.
#[derive(Default)]
pub struct Punctuality {
    /// The time between each look and the one before.
    watched_ns: u64,
    /// The late looks whose thread had moved, their part of that time, and what it spent off the CPU in it.
    late_looks: u64,
    late_ns: u64,
    unsure_ns: u64,
}

impl Punctuality {
    /// `unsure_ns` is the thread's time off the CPU since the last look, if it has moved since.
    pub fn add(&mut self, gap_ns: u64, unsure_ns: u64, period_ns: u64) {
        self.watched_ns += gap_ns;
        if unsure_ns > 0 && gap_ns > EARLIEST_LATE_NS.max(LATE_PERIODS * period_ns) {
            self.late_looks += 1;
            self.late_ns += gap_ns;
            self.unsure_ns += unsure_ns.min(gap_ns);
        }
    }

    pub fn note(&self) -> Option<Note> {
        let Self { watched_ns, late_looks, unsure_ns, .. } = *self;
        log::debug!("{late_looks} late looks left {unsure_ns} ns unsure, of {watched_ns} ns that were watched");
        let is_notable = unsure_ns >= NOTABLE_NS && unsure_ns as f64 >= NOTABLE_SHARE * watched_ns as f64;
        is_notable.then(|| Note::LooksSeldom { ns: unsure_ns, every_ns: self.late_ns / late_looks })
    }
}
