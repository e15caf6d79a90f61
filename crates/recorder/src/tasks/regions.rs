//! Regions that a task has opened. They hold a thread's time only while that task runs, with any clock.
//!
//! Nothing is told when a task is suspended. But each sample has the addresses of its Python frames, and a task runs
//! while its outermost frame is among them.

use std::rc::Rc;

use profile::MarkKind;
use protocol::record::PythonEntry;
use rustc_hash::FxHashMap;

use super::Output;
use crate::interner::Track;

/// A recording rounds a sample's time down by up to this, and the mark that it has caused must still come before it.
const GRAIN_NS: u64 = 1000;

#[derive(Default)]
pub struct Regions {
    pub frame_offset: u64,
    /// By the address of the task's outermost frame, in the order of their opening.
    open: FxHashMap<u64, Vec<Rc<str>>>,
    threads: FxHashMap<u32, Thread>,
}

#[derive(Default)]
struct Thread {
    shown: Shown,
    /// When it was last seen blocked, and its frames then. That look can overtake a mark that was made before it.
    blocked: (u64, Vec<u64>),
}

/// The regions that the marks of one track have resumed so far.
#[derive(Default)]
pub struct Shown {
    names: Vec<Rc<str>>,
    marked_ns: u64,
}

impl Shown {
    pub fn names(&self) -> &[Rc<str>] {
        &self.names
    }

    /// Tells whether they were other ones.
    pub fn change(&mut self, track: &Rc<Track>, names: &[Rc<str>], time_ns: u64, output: &mut Output) -> bool {
        if self.names == names {
            return false;
        }
        self.marked_ns = self.marked_ns.max(time_ns.saturating_sub(GRAIN_NS));
        let kept = self.names.iter().zip(names).take_while(|(old, new)| old == new).count();
        let left = self.names[kept..].iter().rev().map(|name| MarkKind::RegionSuspend(name.to_string()));
        let entered = names[kept..].iter().map(|name| MarkKind::RegionResume(name.to_string()));
        output.marks.extend(left.chain(entered).map(|kind| (self.marked_ns, track.clone(), kind)));
        self.names = names.to_vec();
        true
    }
}

impl Regions {
    pub fn of_task(&self, root: u64) -> &[Rc<str>] {
        self.open.get(&root).map_or(&[], Vec::as_slice)
    }

    /// Those of the task that a thread was last seen to run.
    pub fn current(&self, tid: u32) -> &[Rc<str>] {
        self.threads.get(&tid).map_or(&[], |thread| thread.shown.names())
    }

    /// Returns the address of the task's outermost frame.
    pub fn mark(
        &mut self,
        track: &Rc<Track>,
        coroutine: u64,
        name: String,
        is_end: bool,
        time_ns: u64,
        output: &mut Output,
    ) -> u64 {
        let root = coroutine.wrapping_add(self.frame_offset);
        let names = self.open.entry(root).or_default();
        if is_end {
            names.iter().rposition(|open| **open == name).map(|position| names.remove(position));
        } else {
            names.push(name.as_str().into());
            output.marks.push((time_ns, track.clone(), MarkKind::RegionInTask(name)));
        }
        let Thread { shown, blocked: (blocked_ns, frames) } = self.threads.entry(track.tid).or_default();
        shown.change(track, names, time_ns, output);
        if names.is_empty() {
            self.open.remove(&root);
        }
        if *blocked_ns > time_ns {
            shown.change(track, running(&self.open, frames.iter().copied()), *blocked_ns, output);
        }
        root
    }

    pub fn observe(
        &mut self,
        track: &Rc<Track>,
        entries: &[PythonEntry],
        time_ns: u64,
        is_blocked: bool,
        output: &mut Output,
    ) {
        if self.open.is_empty() && !is_blocked {
            return;
        }
        let frames = entries.iter().filter(|entry| entry.kind == PythonEntry::FRAME).map(|entry| entry.address);
        let thread = self.threads.entry(track.tid).or_default();
        // An overtaken sample must not have the last word either.
        if time_ns >= thread.blocked.0 {
            thread.shown.change(track, running(&self.open, frames.clone()), time_ns, output);
        }
        if is_blocked {
            thread.blocked = (time_ns, frames.collect());
        }
    }

    pub fn end_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }
}

/// The innermost task counts, since an eager one takes its first step inside the task that makes it.
fn running(open: &FxHashMap<u64, Vec<Rc<str>>>, frames: impl DoubleEndedIterator<Item = u64>) -> &[Rc<str>] {
    frames.rev().find_map(|frame| open.get(&frame)).map_or(&[], Vec::as_slice)
}
