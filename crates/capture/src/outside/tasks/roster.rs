//! The tasks that are known, and whose turn it is to be read.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::news::Followed;

/// Or half as many as there are active ones, if that is more.
const IDLE_PER_ROUND: usize = 32;
/// A task that has not moved for this long waits for its turn among the others like it.
const IDLE_AFTER_NS: u64 = 1_000_000_000;

pub struct Entry {
    pub followed: Followed,
    /// A weak set keeps a task that has ended for as long as the program does, and may then get another that looks
    /// just the same. So such an entry stays.
    pub is_listed: bool,
    moved_ns: u64,
    tried_ns: u64,
    /// Only the latest of its places in the queues holds.
    ticket: u64,
}

/// Tasks are known by the address of a weak reference, or from 3.14 by their own.
#[derive(Default)]
pub struct Roster {
    entries: FxHashMap<u64, Entry>,
    /// Keys and tickets.
    active: VecDeque<(u64, u64)>,
    idle: VecDeque<(u64, u64)>,
    tickets: u64,
    /// How many more rounds it takes until all have been read since the program last ran.
    owed_rounds: usize,
    /// When the idle tasks' current lap began, and how many turns it still has.
    lap: (u64, usize),
    last_lap: Option<(u64, u64)>,
}

impl Roster {
    pub fn has(&self, key: u64) -> bool {
        self.entries.contains_key(&key)
    }

    /// Makes a task due now. If it is new, it was not there at `previous_ns`.
    pub fn call(&mut self, key: u64, previous_ns: u64, due: &mut Vec<u64>) {
        let new = || Entry {
            followed: Followed::new(previous_ns),
            is_listed: true,
            moved_ns: previous_ns,
            tried_ns: 0,
            ticket: 0,
        };
        self.entries.entry(key).or_insert_with(new).is_listed = true;
        due.push(key);
    }

    pub fn strike(&mut self, key: u64, due: &mut Vec<u64>) {
        self.entries.entry(key).and_modify(|entry| entry.is_listed = false);
        due.push(key);
    }

    pub fn owe_all(&mut self) {
        self.owed_rounds = 1 + self.idle.len().div_ceil(IDLE_PER_ROUND).max(1);
    }

    pub fn excuse_all(&mut self) {
        self.owed_rounds = 0;
    }

    pub fn is_owed(&self) -> bool {
        self.owed_rounds > 0
    }

    /// Adds the active tasks to `due`, and returns the idle ones whose turn it is.
    pub fn take_due(&mut self, now_ns: u64, takes_all: bool, due: &mut Vec<u64>) -> Vec<u64> {
        let take = |queue: &mut VecDeque<(u64, u64)>, most: usize| -> Vec<u64> {
            let holds = |(key, ticket): &(u64, u64)| self.entries.get(key).is_some_and(|entry| entry.ticket == *ticket);
            let places = std::iter::from_fn(|| queue.pop_front()).filter(holds);
            places.take(if takes_all { usize::MAX } else { most }).map(|(key, _)| key).collect()
        };
        let waiting = self.idle.len();
        // Who awaits whom is only right among tasks that were read at one time, so these never take turns.
        due.extend(take(&mut self.active, usize::MAX));
        let idle = take(&mut self.idle, IDLE_PER_ROUND.max(due.len() / 2));

        self.owed_rounds = self.owed_rounds.saturating_sub(1);
        let (began_ns, turns) = self.lap;
        self.lap.1 = turns.saturating_sub(waiting - self.idle.len());
        if self.owed_rounds == 0 {
            // A lap that rests with the program misses nothing.
            self.lap = (0, 0);
        } else if self.lap.1 == 0 {
            let is_whole = turns > 0 && waiting > IDLE_PER_ROUND;
            self.last_lap = is_whole.then(|| (self.entries.len() as u64, now_ns - began_ns));
            self.lap = (now_ns, waiting);
        }
        idle
    }

    /// How many tasks there were, and how long it last took to read all the idle ones.
    pub fn lap(&self) -> Option<(u64, u64)> {
        self.last_lap
    }

    /// Nothing if it has been read in this round. It gets its next turn also if reading it fails.
    pub fn begin_check(&mut self, key: u64, now_ns: u64) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(&key).filter(|entry| entry.tried_ns != now_ns)?;
        self.tickets += 1;
        (entry.tried_ns, entry.ticket) = (now_ns, self.tickets);
        let is_active = now_ns - entry.moved_ns < IDLE_AFTER_NS;
        if is_active { &mut self.active } else { &mut self.idle }.push_back((key, entry.ticket));
        Some(entry)
    }

    pub fn end_check(&mut self, key: u64, has_moved: bool, now_ns: u64) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        if !entry.is_listed {
            self.entries.remove(&key);
        } else if has_moved && now_ns - std::mem::replace(&mut entry.moved_ns, now_ns) >= IDLE_AFTER_NS {
            self.tickets += 1;
            entry.ticket = self.tickets;
            self.active.push_back((key, entry.ticket));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The keys that were read.
    fn round(roster: &mut Roster, mut due: Vec<u64>, now_ns: u64, mover: u64) -> Vec<u64> {
        roster.owe_all();
        let idle = roster.take_due(now_ns, false, &mut due);
        due.extend(idle);
        due.retain(|&key| roster.begin_check(key, now_ns).is_some());
        due.iter().for_each(|&key| roster.end_check(key, key == mover, now_ns));
        due
    }

    #[test]
    fn a_task_that_moves_is_read_each_round_and_the_others_in_turn() {
        let (mut roster, mut due, step_ns) = (Roster::default(), Vec::new(), 10_000_000);
        (0..3200).for_each(|key| roster.call(key, 0, &mut due));
        assert_eq!(round(&mut roster, due, 1, 7).len(), 3200);
        (1..200).for_each(|number| _ = round(&mut roster, Vec::new(), number * step_ns, 7));

        let mut seen = rustc_hash::FxHashSet::default();
        for number in 200..300 {
            let read = round(&mut roster, Vec::new(), number * step_ns, 7);
            assert!(read.contains(&7) && read.len() == 1 + IDLE_PER_ROUND);
            seen.extend(read);
        }
        assert_eq!(seen.len(), 3200);
    }
}
