//! Which program image a pid stands for, when another names it as its parent.

use std::collections::VecDeque;

use profile::{Carrier, ProcessId};
use rustc_hash::FxHashMap;

/// A child may announce itself after its parent has ended.
const ENDED_KEPT: usize = 1024;

#[derive(Default)]
pub struct Lineage {
    first: Option<ProcessId>,
    newest: FxHashMap<u32, ProcessId>,
    /// Oldest first.
    ended: VecDeque<(u32, ProcessId)>,
}

impl Lineage {
    pub fn first(&self) -> Option<ProcessId> {
        self.first
    }

    pub fn newest(&self, pid: u32) -> Option<ProcessId> {
        self.newest.get(&pid).copied()
    }

    pub fn start(&mut self, pid: u32, id: ProcessId) {
        self.first.get_or_insert(id);
        self.newest.insert(pid, id);
    }

    pub fn end(&mut self, pid: u32, id: ProcessId) {
        self.ended.push_back((pid, id));
        if self.ended.len() > ENDED_KEPT
            && let Some((pid, id)) = self.ended.pop_front()
            && self.newest(pid) == Some(id)
        {
            self.newest.remove(&pid);
        }
    }

    pub fn carry(&mut self, carrier: &mut Carrier) {
        let ended = self.ended.iter_mut().map(|(_, id)| id);
        self.first.iter_mut().chain(self.newest.values_mut()).chain(ended).for_each(|id| *id = carrier.process(*id));
    }
}
