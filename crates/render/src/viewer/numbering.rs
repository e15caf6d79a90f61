//! Numbers for the things that a page mentions, so that it carries each once, and no others.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Numbering<T> {
    /// In the order in which they were first mentioned.
    pub items: Vec<T>,
    numbers: FxHashMap<T, u64>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    pub fn number(&mut self, item: T) -> u64 {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u64 - 1
        })
    }

    /// For a column: 0 for nothing, and else one more than the number.
    pub fn optional(&mut self, item: Option<T>) -> u64 {
        item.map_or(0, |item| self.number(item) + 1)
    }

    pub fn get(&self, item: T) -> Option<u64> {
        self.numbers.get(&item).copied()
    }
}
