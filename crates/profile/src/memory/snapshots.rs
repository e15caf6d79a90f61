//! What was live at evenly spaced instants of a run whose length is not known in advance.

use super::tally::{Block, Tally};
use crate::{Builder, Metric};

/// With this many, every other one is dropped and the step doubles.
const MOST: usize = 32;
const FIRST_STEP_NS: u64 = 10_000_000;

pub struct Snapshots {
    taken: Vec<(u64, Tally)>,
    step_ns: u64,
    /// Nothing before the first allocation.
    due_ns: Option<u64>,
}

impl Default for Snapshots {
    fn default() -> Self {
        Self { taken: Vec::new(), step_ns: FIRST_STEP_NS, due_ns: None }
    }
}

impl Snapshots {
    pub fn start(&mut self, now_ns: u64) {
        if self.taken.is_empty() && self.due_ns.is_none() {
            self.due_ns = now_ns.checked_add(self.step_ns);
        }
    }

    /// Takes those that are due. `live` must not have changed since the last call.
    pub fn catch_up<'a>(&mut self, now_ns: u64, live: impl Iterator<Item = &'a Block> + Clone) {
        while let Some(due_ns) = self.due_ns.filter(|&due_ns| due_ns <= now_ns) {
            let mut tally = Tally::default();
            live.clone().for_each(|block| tally.add(block));
            self.taken.push((due_ns, tally));
            if self.taken.len() == MOST {
                self.taken = std::mem::take(&mut self.taken).into_iter().skip(1).step_by(2).collect();
                self.step_ns = self.step_ns.saturating_mul(2);
            }
            self.due_ns = due_ns.checked_add(self.step_ns);
        }
    }

    pub fn finish(self, builder: &mut Builder) {
        self.taken.into_iter().for_each(|(time_ns, tally)| tally.finish(Metric::Live, Some(time_ns), builder));
    }
}
