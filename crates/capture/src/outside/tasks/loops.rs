//! Which threads run an event loop.

use std::cell::OnceCell;

use runtimes::asyncio::{Asyncio, Objects};
use rustc_hash::FxHashMap;
use walk::Memory;

use super::news::RunningLoop;
use crate::process::procfs::Status;

/// Listing threads takes a read for each, so with more than these it is not done in every round.
const THREADS_PER_ROUND: usize = 8;

/// What the looks at a thread have found.
#[derive(Clone, Copy)]
pub struct Thread {
    /// Its id in events.
    pub label: u32,
    /// When it was last seen to have run.
    pub moved_ns: u64,
}

struct State {
    address: u64,
    pthread: u64,
    checked_ns: u64,
    /// With its queue of what is ready to run.
    event_loop: Option<(u64, Option<u64>)>,
}

#[derive(Default)]
pub struct Loops {
    pub running: Vec<RunningLoop>,
    pub has_stranger: bool,
    states: Vec<State>,
    rounds_until_listing: usize,
    /// As the process itself knows it.
    pid: OnceCell<u32>,
}

impl Loops {
    pub fn read(
        &mut self,
        asyncio: &Asyncio,
        memory: &impl Memory,
        pid: u32,
        threads: &FxHashMap<u64, Thread>,
        lists: bool,
    ) {
        if lists || self.rounds_until_listing == 0 {
            self.list(asyncio, memory);
        }
        self.rounds_until_listing -= 1;
        let objects = asyncio.objects(memory);
        let own_pid =
            || *self.pid.get_or_init(|| Status::of(pid).and_then(|its| its.numbers("NSpid").last()).unwrap_or(pid));
        (self.running, self.has_stranger) = (Vec::new(), false);
        for state in &mut self.states {
            let thread = threads.get(&state.pthread);
            if thread.is_none_or(|thread| thread.moved_ns != state.checked_ns) || state.event_loop.is_some() {
                state.checked_ns = thread.map_or(0, |thread| thread.moved_ns);
                let known = |address| state.event_loop.filter(|&(known, _)| known == address);
                let found = objects.running_loop(state.address, own_pid);
                state.event_loop =
                    found.map(|address| known(address).unwrap_or_else(|| (address, objects.ready_queue(address))));
            }
            let Some((address, queue)) = state.event_loop else { continue };
            let turns = queue.and_then(|queue| objects.taken_from(queue)).unwrap_or(0);
            self.running.extend(thread.map(|thread| RunningLoop { address, tid: thread.label, turns }));
            self.has_stranger |= thread.is_none();
        }
    }

    /// Each thread's state, and whether it runs a loop.
    pub fn states(&self) -> impl Iterator<Item = (u64, bool)> {
        self.states.iter().map(|state| (state.address, state.event_loop.is_some()))
    }

    /// Those in which a loop runs.
    pub fn interpreters<M: Memory>(&self, objects: &Objects<M>) -> Vec<u64> {
        let states = self.states().filter(|&(_, has_loop)| has_loop);
        let mut interpreters: Vec<_> = states.filter_map(|(state, _)| objects.interpreter_of(state)).collect();
        interpreters.dedup();
        interpreters
    }

    /// The states of the threads that run no loop.
    pub fn workers(&self, threads: &FxHashMap<u64, Thread>) -> impl Iterator<Item = (u64, Thread)> {
        let others = self.states.iter().filter(|state| state.event_loop.is_none());
        others.filter_map(|state| Some((state.address, *threads.get(&state.pthread)?)))
    }

    fn list(&mut self, asyncio: &Asyncio, memory: &impl Memory) {
        let mut old: FxHashMap<_, _> =
            self.states.drain(..).map(|state| ((state.address, state.pthread), state)).collect();
        let state = |(address, pthread)| {
            old.remove(&(address, pthread)).unwrap_or(State {
                address,
                pthread,
                checked_ns: u64::MAX,
                event_loop: None,
            })
        };
        self.states = walk::cpython::thread_states(memory, asyncio.runtime()).map(state).collect();
        self.rounds_until_listing = self.states.len().div_ceil(THREADS_PER_ROUND).max(1);
    }
}
