//! Address ranges, which may overlap, with a value each.

use std::ops::Range;

pub struct RangeMap<T> {
    entries: Vec<RangeEntry<T>>,
}

struct RangeEntry<T> {
    range: Range<u64>,
    /// The highest end up to this entry.
    reach: u64,
    value: T,
}

impl<T> RangeMap<T> {
    pub fn new(ranges: impl IntoIterator<Item = (Range<u64>, T)>) -> Self {
        // The linker moves the ranges of code that it has discarded to address 0 or 1.
        let kept = ranges.into_iter().filter(|(range, _)| range.start > 1 && !range.is_empty());
        let mut entries: Vec<_> = kept.map(|(range, value)| RangeEntry { range, reach: 0, value }).collect();
        entries.sort_by_key(|entry| entry.range.start);
        let mut reach = 0;
        for entry in &mut entries {
            reach = entry.range.end.max(reach);
            entry.reach = reach;
        }
        RangeMap { entries }
    }

    /// The values whose range holds `address`, the one that starts nearest first.
    pub fn find(&self, address: u64) -> impl Iterator<Item = &T> {
        let before = self.entries[..self.count_up_to(address)].iter().rev();
        let near = before.take_while(move |entry| entry.reach > address);
        near.filter(move |entry| entry.range.end > address).map(|entry| &entry.value)
    }

    pub fn next_start(&self, address: u64) -> Option<u64> {
        self.entries.get(self.count_up_to(address)).map(|entry| entry.range.start)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|entry| &entry.value)
    }

    fn count_up_to(&self, address: u64) -> usize {
        self.entries.partition_point(|entry| entry.range.start <= address)
    }
}
