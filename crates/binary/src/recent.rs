//! A map that forgets the keys which have not been asked for in a long time.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// A key stays until at least `LIMIT` others have been asked for.
pub struct Recent<K, V, const LIMIT: usize> {
    young: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
}

impl<K, V, const LIMIT: usize> Default for Recent<K, V, LIMIT> {
    fn default() -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default() }
    }
}

impl<K: Hash + Eq, V, const LIMIT: usize> Recent<K, V, LIMIT> {
    pub fn get_or_insert_with(&mut self, key: K, value: impl FnOnce() -> V) -> &mut V {
        let known = self.old.remove(&key);
        if self.young.len() >= LIMIT && !self.young.contains_key(&key) {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.entry(key).or_insert_with(|| known.unwrap_or_else(value))
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.young.remove(key).or_else(|| self.old.remove(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_in_use_and_stays_small() {
        let mut map = Recent::<u32, u32, 8>::default();
        for key in 1..1000 {
            assert_eq!(*map.get_or_insert_with(key, || key), key);
            assert_eq!(*map.get_or_insert_with(0, || key), 1);
            assert!(map.young.len() + map.old.len() <= 16);
        }
    }
}
