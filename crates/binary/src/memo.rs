//! Caches of a limited size, which start again when they are full.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

/// Ordinary programs stay far below this. It is seven eighths of a power of two, at which a hash table would grow.
const MAX_ANSWERS: usize = 7 << 14;

/// Empties a cache that is full.
pub fn with_room<K, V>(cache: &mut FxHashMap<K, V>) -> &mut FxHashMap<K, V> {
    if cache.len() >= MAX_ANSWERS {
        cache.clear();
    }
    cache
}

/// Answers that are worked out once for each address.
pub struct Memo<T>(RefCell<FxHashMap<u64, T>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Memo<T> {
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    pub fn known(&self, address: u64) -> Option<T> {
        self.0.borrow().get(&address).cloned()
    }

    pub fn get(&self, address: u64, work_out: impl FnOnce() -> T) -> T {
        if let Some(known) = self.known(address) {
            return known;
        }
        let answer = work_out();
        with_room(&mut self.0.borrow_mut()).insert(address, answer.clone());
        answer
    }
}
