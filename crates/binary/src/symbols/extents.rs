//! Where functions begin and end according to the unwind tables, of which stripping leaves `.eh_frame` alone.

use std::ops::Range;

use crate::cfi::UnwindTables;

#[derive(Default)]
pub struct Extents {
    ascending: Vec<Range<u64>>,
}

impl Extents {
    pub(super) fn of(tables: &UnwindTables) -> Extents {
        let mut ascending: Vec<_> = tables.functions().collect();
        ascending.sort_unstable_by_key(|extent| extent.start);
        Extents { ascending }
    }

    pub fn all(&self) -> &[Range<u64>] {
        &self.ascending
    }

    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        self.ascending[..self.count_up_to(address)].last().filter(|extent| extent.contains(&address)).cloned()
    }

    pub fn next_start(&self, address: u64) -> Option<u64> {
        self.ascending.get(self.count_up_to(address)).map(|extent| extent.start)
    }

    fn count_up_to(&self, address: u64) -> usize {
        self.ascending.partition_point(|extent| extent.start <= address)
    }
}
