//! Adding like samples up, so that memory does not grow with the length of a run.

use rustc_hash::FxHashMap;

use crate::{Activity, Sample, StackId, ThreadId};

/// An index of the rows that it has put into one list.
#[derive(Default)]
pub struct Totals(FxHashMap<(ThreadId, StackId, u64, Activity), usize>);

impl Totals {
    /// A row keeps the time of its first sample.
    pub fn add(&mut self, rows: &mut Vec<Sample>, batch: &[Sample]) {
        // Finding a row and adding to it each miss the cache. In loops of their own, the misses overlap.
        let key = |sample: &Sample| (sample.thread, sample.stack, sample.address, sample.activity);
        let known: Vec<_> = batch.iter().map(|sample| self.0.get(&key(sample)).copied()).collect();
        for (sample, row) in batch.iter().zip(known) {
            let row = row.unwrap_or_else(|| *self.0.entry(key(sample)).or_insert(rows.len()));
            match rows.get_mut(row).filter(|total| total.count.checked_add(sample.count).is_some()) {
                Some(total) => {
                    total.weight_ns += sample.weight_ns;
                    total.count += sample.count;
                }
                None => {
                    self.0.insert(key(sample), rows.len());
                    rows.push(*sample);
                }
            }
        }
    }
}
