//! Which program image a pid stands for, when another names it as its parent.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::interner::Process;

/// A child may announce itself after its parent has ended.
const ENDED_KEPT: usize = 1024;

#[derive(Default)]
pub struct ProcessTable {
    newest: FxHashMap<u32, Rc<Process>>,
    /// Oldest first.
    ended: VecDeque<Rc<Process>>,
}

impl ProcessTable {
    pub fn newest(&self, pid: u32) -> Option<&Rc<Process>> {
        self.newest.get(&pid)
    }

    pub fn start(&mut self, process: &Rc<Process>) {
        self.newest.insert(process.pid, process.clone());
    }

    pub fn end(&mut self, process: Rc<Process>) {
        self.ended.push_back(process);
        if self.ended.len() > ENDED_KEPT
            && let Some(oldest) = self.ended.pop_front()
            && self.newest(oldest.pid).is_some_and(|newest| Rc::ptr_eq(newest, &oldest))
        {
            self.newest.remove(&oldest.pid);
        }
    }
}
