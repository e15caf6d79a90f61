//! Turning blocks into samples, and adding like ones up.

use rustc_hash::FxHashMap;

use super::Allocation;
use crate::*;

/// A block while it is live.
#[derive(Clone, Copy)]
pub struct Block {
    pub allocation: Allocation,
    pub time_ns: u64,
    pub serial: u64,
    /// Of its size.
    pub untouched: u64,
}

/// Sums are kept in double precision, since millions of samples may go into one.
#[derive(Default)]
struct Sum {
    first_ns: u64,
    bytes: u64,
    count: u32,
    variance: f64,
    blocks: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    /// 0 unless samples keep their times.
    time_ns: u64,
    track: TrackId,
    stack: StackId,
    is_untouched: bool,
}

/// The samples of one metric.
#[derive(Default)]
pub struct Tally {
    keeps_times: bool,
    sums: FxHashMap<Key, Sum>,
}

impl Tally {
    pub fn new(keeps_times: bool) -> Self {
        Self { keeps_times, ..Self::default() }
    }

    pub fn add(&mut self, block: &Block) {
        self.add_part(block, 1.0);
    }

    /// Leaves out what `realloc` took over, or a list that grows to 100 MB would have allocated 900.
    pub fn add_growth(&mut self, block: &Block) {
        let Allocation { size, reused, .. } = block.allocation;
        if reused < size {
            self.add_part(
                &Block { allocation: block.allocation.repeated(), ..*block },
                (size - reused) as f64 / size as f64,
            );
        }
    }

    fn add_part(&mut self, block: &Block, part: f64) {
        let Allocation { track, stack, size, weight, .. } = block.allocation;
        let bytes = weight.min((weight as f64 * part).round() as u64);
        let untouched = bytes.min((bytes as f64 * block.untouched as f64 / size as f64) as u64);
        let time_ns = if self.keeps_times { block.time_ns } else { 0 };
        let mut count = 1;
        for (is_untouched, piece) in [(false, bytes - untouched), (true, untouched)] {
            if piece > 0 {
                let first = || Sum { first_ns: block.time_ns, ..Sum::default() };
                let sum = self.sums.entry(Key { time_ns, track, stack, is_untouched }).or_insert_with(first);
                let share = piece as f64 / bytes as f64;
                sum.bytes += piece;
                sum.count = sum.count.saturating_add(std::mem::take(&mut count));
                sum.variance += block.allocation.variance() * part * part * share;
                sum.blocks += weight as f64 / size as f64 * share;
            }
        }
    }

    /// Untouched bytes end in a state of their own. With `instant_ns`, every sample has that time.
    pub fn finish(self, metric: Metric, instant_ns: Option<u64>, builder: &mut Builder) {
        let mut sums: Vec<_> = self.sums.into_iter().collect();
        sums.sort_unstable_by_key(|&(key, _)| key);
        for (Key { track, stack, is_untouched, .. }, sum) in sums {
            let estimate = Estimate { variance: sum.variance as f32, blocks: sum.blocks as f32 };
            let plain = Sample::new(metric, sum.bytes, instant_ns.unwrap_or(sum.first_ns), track, stack);
            let mut sample = Sample { count: sum.count, estimate, ..plain };
            if is_untouched {
                let frame = builder.state(state::UNTOUCHED);
                (sample.stack, sample.activity) = (builder.stack(Some(stack), frame), Activity::Untouched);
            }
            builder.profile.samples.push(sample);
        }
    }
}
