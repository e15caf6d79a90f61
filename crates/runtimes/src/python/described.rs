//! The code objects that a process has described, by their keys. A program may compile without end, and nothing tells
//! when an object is freed.
//!
//! But an agent remembers only one key for each of its slots, and describes any other again before it uses it. So all
//! that it has pushed out can go. Readers from outside describe each object once, and theirs must stay.

use std::cmp::Reverse;

use protocol::record::CodeHeader;
use rustc_hash::FxHashMap;

const SLOTS: usize = CodeHeader::SLOTS;
/// Two threads may fill a slot in another order than their records have.
const KEPT_PER_SLOT: u8 = 2;
/// The samples that use these may still be on their way.
const KEPT_RECENT: u64 = 2048;
const PINNED: u64 = u64::MAX;

pub struct Described<T> {
    /// With the number of its latest description.
    by_key: FxHashMap<u64, (T, u64)>,
    descriptions: u64,
    len_after_sweep: usize,
}

impl<T> Default for Described<T> {
    fn default() -> Self {
        Self { by_key: FxHashMap::default(), descriptions: 0, len_after_sweep: 0 }
    }
}

impl<T> Described<T> {
    pub fn get(&self, key: u64) -> Option<&T> {
        self.by_key.get(&key).map(|(code, _)| code)
    }

    /// Tells whether others have been dropped.
    pub fn add(&mut self, key: u64, code: impl FnOnce() -> T) -> bool {
        self.descriptions += 1;
        let (_, number) = self.by_key.entry(key).or_insert_with(|| (code(), 0));
        *number = self.descriptions.max(*number);
        let is_due = self.by_key.len() >= self.len_after_sweep + SLOTS.max(self.len_after_sweep / 4);
        if is_due {
            self.sweep();
        }
        is_due
    }

    /// It will not be described again.
    pub fn pin(&mut self, key: u64) {
        self.by_key.entry(key).and_modify(|(_, number)| *number = PINNED);
    }

    fn sweep(&mut self) {
        let mut newest_first: Vec<_> = self.by_key.drain().collect();
        newest_first.sort_unstable_by_key(|&(_, (_, number))| Reverse(number));
        let mut taken = vec![0u8; SLOTS];
        self.by_key.extend(newest_first.into_iter().filter(|&(key, (_, number))| {
            number == PINNED || {
                let taken = &mut taken[key as usize % SLOTS];
                *taken = taken.saturating_add(1);
                *taken <= KEPT_PER_SLOT || number + KEPT_RECENT > self.descriptions
            }
        }));
        self.len_after_sweep = self.by_key.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_small_and_keeps_all_that_will_not_be_described_again() {
        let (mut described, mut agent) = (Described::default(), vec![None; SLOTS]);
        described.add(0, || 0);
        described.pin(0);
        for number in 1..300_000 {
            // A few objects live on, among very many that do not.
            let key = walk::hash::mix(1, if number % 4 == 0 { number % 1000 } else { number });
            if agent[key as usize % SLOTS].replace(key) != Some(key) {
                described.add(key, || key);
            }
            assert_eq!(described.get(key), Some(&key));
            assert!(described.by_key.len() < 4 * SLOTS);
        }
        assert!(agent.into_iter().flatten().chain([0]).all(|key| described.get(key).is_some()));
    }
}
