//! Our ids for processes and threads that may be in a nested PID namespace, where they have others.

use std::iter;

use rustc_hash::FxHashMap;

use super::procfs::{self, Mapping, Mappings, Status};

/// A process that has just been forked is among this many of the newest.
const NEWEST: usize = 256;

/// The new process that numbers itself `own_pid`, and has a mapping that only it can have. Nothing once it has ended.
pub fn find_process(own_pid: u32, is_its: impl Fn(&Mapping) -> bool) -> Option<u32> {
    let (newest, mut pids) = (procfs::newest_id()?, procfs::processes());
    pids.sort_unstable_by_key(|pid| newest.wrapping_sub(*pid));
    let is_it = |&pid: &u32| innermost_id(pid) == Some(own_pid) && Mappings::of(pid).0.iter().any(&is_its);
    iter::once(own_pid).chain(pids.into_iter().take(NEWEST)).find(is_it)
}

/// Our id for each thread of a process, by its own.
#[derive(Default)]
pub struct ThreadIds(FxHashMap<u32, u32>);

impl ThreadIds {
    pub fn outer(&mut self, pid: u32, own_tid: u32) -> Option<u32> {
        if !self.0.contains_key(&own_tid) {
            let known: FxHashMap<_, _> = self.0.drain().map(|(own, outer)| (outer, own)).collect();
            let pair = |tid| Some((known.get(&tid).copied().or_else(|| innermost_id(tid))?, tid));
            self.0.extend(procfs::threads(pid).into_iter().filter_map(pair));
        }
        self.0.get(&own_tid).copied()
    }

    pub fn forget(&mut self, own_tid: u32) {
        self.0.remove(&own_tid);
    }
}

/// Before Linux 4.1 the kernel does not tell, and only a process in our own namespace is found.
fn innermost_id(id: u32) -> Option<u32> {
    Some(Status::of(id)?.numbers("NSpid").last().unwrap_or(id))
}
