//! Who waits for a task. No version records that for all cases, but the task's callbacks show it.
//!
//! `gather`, `wait`, `wait_for`, `shield`, `as_completed` and task groups all work alike: the waiter awaits a future of
//! their making, and they give the task a callback that can reach this future.

use walk::Memory;

use super::objects::{Kind, Objects};

/// The fields of a future or a task, in words after its header.
pub(super) const LOOP: u64 = 0;
const FIRST_CALLBACK: u64 = 1;
const MORE_CALLBACKS: u64 = 3;

/// The longest way is from a bound method through an iterator, its queue and a deque.
const MAX_STEPS: u32 = 5;
const MAX_FUTURES: usize = 16;
/// The callbacks with which asyncio's loop and uvloop stop at the end of `run_until_complete`.
const STOPS_LOOP: &str = "_run_until_complete_cb";
const STOPS_UVLOOP: &str = "done_cb";

/// What the end of some work leads to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Links {
    pub futures: Vec<u64>,
    /// The thread that runs the loop waits for it.
    pub stops_loop: bool,
}

impl<M: Memory> Objects<'_, M> {
    /// A future loses its callbacks when it is done.
    pub(super) fn is_pending(&self, future: u64) -> bool {
        !self.callbacks(future).is_empty()
    }

    /// With the futures that those lead to in turn, as when one `gather` is inside another.
    pub(super) fn links_from(&self, futures: Vec<u64>) -> Links {
        let (mut all, mut followed) = (Links { futures, stops_loop: false }, 0);
        while let Some(&future) = all.futures.get(followed).filter(|_| followed < MAX_FUTURES) {
            for callback in self.callbacks(future) {
                let mut known = self.links.borrow_mut();
                let links = known.entry(callback).or_insert_with(|| self.links_of_callback(callback));
                all.stops_loop |= links.stops_loop;
                for &future in &links.futures {
                    if !all.futures.contains(&future) {
                        all.futures.push(future);
                    }
                }
            }
            followed += 1;
        }
        all
    }

    /// The futures that an object holds, itself or through closures and relays. Tasks are not among them.
    pub(super) fn futures_in(&self, object: u64) -> Vec<u64> {
        let mut found = Vec::new();
        self.search(object, MAX_STEPS, &mut found);
        found
    }

    fn callbacks(&self, future: u64) -> Vec<u64> {
        let with_contexts = self.field(future, MORE_CALLBACKS).and_then(|list| self.list(list)).unwrap_or_default();
        let more = with_contexts.into_iter().filter_map(|pair| self.word(pair, self.asyncio.layout.tuple_items));
        self.field(future, FIRST_CALLBACK).into_iter().chain(more).filter(|&callback| callback != 0).collect()
    }

    fn links_of_callback(&self, callback: u64) -> Links {
        let stops_loop = || match self.kind(callback) {
            Kind::Function => Some(self.string(self.word(callback, self.asyncio.layout.function_name)?)? == STOPS_LOOP),
            Kind::CythonFunction => Some(self.c_string(self.memory.word(self.field(callback, 0)?)?)? == STOPS_UVLOOP),
            _ => None,
        };
        Links { futures: self.futures_in(callback), stops_loop: stops_loop() == Some(true) }
    }

    fn search(&self, object: u64, steps: u32, found: &mut Vec<u64>) {
        let kind = self.kind(object);
        if kind == Kind::Future && found.len() < MAX_FUTURES {
            found.push(object);
        } else if steps > 0 {
            self.parts(object, kind).into_iter().flatten().for_each(|part| self.search(part, steps - 1, found));
        }
    }

    fn parts(&self, object: u64, kind: Kind) -> Option<Vec<u64>> {
        let is_way_on =
            |part: &u64| matches!(self.kind(*part), Kind::Future | Kind::Relay | Kind::ThreadsFuture | Kind::Deque);
        match kind {
            Kind::Function => {
                let cells = self.tuple(self.word(object, self.asyncio.layout.function_closure)?)?;
                Some(cells.into_iter().filter_map(|cell| self.field(cell, 0)).filter(is_way_on).collect())
            }
            Kind::Method => Some(vec![self.field(object, 1)?]),
            Kind::Partial => self.tuple(self.field(object, 1)?),
            Kind::Relay => Some(self.attributes(object)?.into_iter().filter(is_way_on).collect()),
            Kind::ThreadsFuture => {
                Some(self.attributes(object)?.into_iter().filter_map(|list| self.list(list)).flatten().collect())
            }
            // The waiter that a queue will wake next.
            Kind::Deque => Some(vec![self.first_of_deque(object)?]),
            _ => None,
        }
    }
}
