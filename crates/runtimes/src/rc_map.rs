//! A cache keyed by the identity of a shared value.

use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

const FIRST_SWEEP_AT: usize = 1024;

/// It keeps no key alive, and drops the entries of those that have died as it grows.
pub struct RcMap<K, V> {
    /// The weak reference keeps the address from going to another key.
    entries: FxHashMap<*const K, (Weak<K>, V)>,
    len_after_sweep: usize,
}

impl<K, V> Default for RcMap<K, V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), len_after_sweep: 0 }
    }
}

impl<K, V: Copy> RcMap<K, V> {
    pub fn get(&self, key: &Rc<K>) -> Option<V> {
        self.entries.get(&Rc::as_ptr(key)).map(|&(_, value)| value)
    }

    /// Returns the value.
    pub fn insert(&mut self, key: &Rc<K>, value: V) -> V {
        if self.entries.len() >= 2 * self.len_after_sweep + FIRST_SWEEP_AT {
            self.sweep();
        }
        self.entries.insert(Rc::as_ptr(key), (Rc::downgrade(key), value));
        value
    }

    pub fn get_or_insert_with(&mut self, key: &Rc<K>, value: impl FnOnce() -> V) -> V {
        self.get(key).unwrap_or_else(|| self.insert(key, value()))
    }

    /// The values of the keys that are alive.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.sweep();
        self.entries.values_mut().map(|(_, value)| value)
    }

    /// How many keys are alive.
    pub fn living(&mut self) -> usize {
        self.sweep();
        self.entries.len()
    }

    fn sweep(&mut self) {
        self.entries.retain(|_, (key, _)| key.strong_count() > 0);
        self.len_after_sweep = self.entries.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_living_and_stays_small() {
        let (mut map, kept) = (RcMap::default(), Rc::new(0));
        map.insert(&kept, 0);
        for number in 1..100_000 {
            assert_eq!(map.get_or_insert_with(&Rc::new(number), || number), number);
            assert!(map.entries.len() <= 2 * FIRST_SWEEP_AT);
        }
        assert_eq!(map.values_mut().collect::<Vec<_>>(), [&mut 0]);
    }
}
