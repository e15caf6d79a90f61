//! Adding like samples up, so that memory does not grow with the length of a run.
//!
//! Reading a long recording is mostly this, and this is mostly cache misses. A `HashMap` takes them one after another.
//! So the index is a plain array of row numbers, in which a whole block of samples is looked up without a branch.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::{Metric, Sample};

/// The rows of this many samples stay in the nearest cache.
const BLOCK: usize = 128;
const SLOTS_PER_ROW: usize = 3;
const EMPTY: u32 = u32::MAX;

/// An index of the rows that it has put at the end of one list.
#[derive(Default)]
pub struct Totals {
    /// Open addressing: a row is in the first slot from its home on that was empty. The length is a power of two.
    slots: Vec<u32>,
    len: usize,
}

impl Totals {
    /// A row keeps the time of its first sample.
    pub fn add(&mut self, rows: &mut Vec<Sample>, batch: &[Sample]) {
        for block in batch.chunks(BLOCK) {
            self.make_room(rows);
            let (mut guesses, mut fit) = ([EMPTY; BLOCK], [false; BLOCK]);
            for (guess, sample) in guesses.iter_mut().zip(block) {
                *guess = self.slots[self.home(sample)];
            }
            for ((fits, guess), sample) in fit.iter_mut().zip(guesses).zip(block) {
                *fits = rows.get(guess as usize).is_some_and(|row| is_like(row, sample));
            }
            for ((fits, guess), sample) in fit.into_iter().zip(guesses).zip(block) {
                if !(fits && join(&mut rows[guess as usize], sample)) {
                    self.add_one(rows, sample);
                }
            }
        }
    }

    fn add_one(&mut self, rows: &mut Vec<Sample>, sample: &Sample) {
        let slot = self.slot_of(rows, sample);
        if !rows.get_mut(self.slots[slot] as usize).is_some_and(|row| join(row, sample)) {
            self.slots[slot] = rows.len() as u32;
            self.len += 1;
            rows.push(*sample);
        }
    }

    fn home(&self, sample: &Sample) -> usize {
        FxBuildHasher.hash_one((sample.track, sample.stack, sample.address)) as usize & (self.slots.len() - 1)
    }

    /// The slot of the row that is like the sample, or else the empty one for it.
    fn slot_of(&self, rows: &[Sample], sample: &Sample) -> usize {
        let mut slot = self.home(sample);
        while rows.get(self.slots[slot] as usize).is_some_and(|row| !is_like(row, sample)) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    fn make_room(&mut self, rows: &[Sample]) {
        let needed = (self.len + BLOCK) * SLOTS_PER_ROW;
        if self.slots.len() < needed {
            self.slots = vec![EMPTY; needed.next_power_of_two()];
            for (index, row) in rows.iter().enumerate().skip(rows.len() - self.len) {
                let slot = self.slot_of(rows, row);
                self.slots[slot] = index as u32;
            }
        }
    }
}

fn is_like(one: &Sample, other: &Sample) -> bool {
    (one.track == other.track)
        & (one.stack == other.stack)
        & (one.address == other.address)
        & (one.activity == other.activity)
        & (one.metric == other.metric)
        & (one.cause == other.cause)
        & (!matches!(one.metric, Metric::Live | Metric::Stall) | (one.time_ns == other.time_ns))
}

/// Fails if the row's count is full.
fn join(row: &mut Sample, sample: &Sample) -> bool {
    let fits = row.count.checked_add(sample.count).is_some();
    if fits {
        row.absorb(sample);
    }
    fits
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::{Activity, StackId, TrackId};

    #[test]
    fn rows_are_those_that_a_map_would_give() {
        let sample = |index: u64| Sample {
            address: index % 3,
            activity: if index % 7 < 2 { Activity::Kernel } else { Activity::User },
            ..Sample::new(
                Metric::Time,
                index % 1000,
                index,
                TrackId((index % 5) as u32),
                StackId((index * index % 1009) as u32),
            )
        };
        let samples: Vec<_> = (0..100_000).map(sample).collect();
        // The first row is another's, and must be left alone.
        let (mut expected, mut known) = (vec![samples[0]], HashMap::new());
        for sample in &samples {
            let row =
                *known.entry((sample.track, sample.stack, sample.address, sample.activity)).or_insert_with(|| {
                    expected.push(Sample { value: 0, count: 0, ..*sample });
                    expected.len() - 1
                });
            expected[row].absorb(sample);
        }
        let (mut rows, mut totals) = (vec![samples[0]], Totals::default());
        samples.chunks(999).for_each(|batch| totals.add(&mut rows, batch));
        assert!(rows == expected);
    }

    #[test]
    fn a_sum_of_unequal_samples_keeps_their_variance() {
        let samples = [1, 1, 10].map(|value| Sample::new(Metric::Time, value, 0, TrackId(0), StackId(0)));
        let mut rows = Vec::new();
        Totals::default().add(&mut rows, &samples);
        assert_eq!((rows.len(), rows[0].value, rows[0].variance()), (1, 12, 102.0));
    }
}
