//! Looking at the threads of a process, round after round.

use std::cell::LazyCell;

use protocol::record::OffCpu;
use rustc_hash::{FxHashMap, FxHashSet};
use walk::hash;

use super::Reader;
use super::tasks::{Tasks, Thread};
use super::waits::Watched;
use crate::collect::{Context, Image};
use crate::process::procfs::{self, Status};
use crate::sys;

const IDLE_THREADS_PER_ROUND: usize = 8;
/// The least time between rounds while no thread moves.
const IDLE_ROUND_NS: u64 = 5_000_000;
const LIST_EVERY_NS: u64 = 250_000_000;
/// A long wait is sent in pieces: of this length for each thread, within these bounds.
const PIECE_NS: u64 = 2_000_000;
const PIECE_BOUNDS_NS: (u64, u64) = (50_000_000, 1_000_000_000);
/// After a round we rest this many times as long as it took.
const REST_FACTOR: u64 = 4;

/// When the next round is due.
#[derive(Default)]
pub struct Pace {
    pub due_ns: u64,
    last_cost_ns: u64,
}

impl Pace {
    /// `round` tells whether any thread has moved lately.
    pub fn run(&mut self, period_ns: u64, round: impl FnOnce() -> bool) {
        let (start_ns, start_cpu_ns) = (sys::now_ns(), sys::thread_cpu_ns());
        let period_ns = if round() { period_ns } else { period_ns.max(IDLE_ROUND_NS) };
        // Uneven steps cannot lock onto periodic work.
        let step_ns = period_ns / 2 + hash::mix(hash::mix(start_ns, period_ns), 0) % period_ns;
        // One slow round means only that a library was opened.
        let cost_ns = sys::thread_cpu_ns() - start_cpu_ns;
        let steady_cost_ns = cost_ns.min(std::mem::replace(&mut self.last_cost_ns, cost_ns));
        self.due_ns = start_ns + step_ns.max(steady_cost_ns * (REST_FACTOR + 1));
    }
}

#[derive(Default)]
pub struct Watch {
    /// By their id in records.
    threads: FxHashMap<u32, Watched>,
    /// The agent numbers threads as another PID namespace does.
    pub has_foreign_ids: bool,
    /// Idle threads whose turn has not come yet.
    queue: Vec<u32>,
    listed_ns: u64,
    ignored: u32,
    tasks: Option<Tasks>,
}

impl Watch {
    pub fn new(has_foreign_ids: bool) -> Self {
        Self { has_foreign_ids, ..Self::default() }
    }

    /// Nothing if the id is foreign, and the thread has not been listed yet.
    pub fn add(&mut self, pid: u32, label: u32) -> Option<&mut Reader> {
        if self.has_foreign_ids {
            self.listed_ns = 0;
            return self.threads.get_mut(&label).map(|thread| &mut thread.reader);
        }
        Some(&mut self.threads.entry(label).or_insert_with(|| Watched::new(pid, label, label)).reader)
    }

    pub fn remove(&mut self, context: &mut Context, image: &Image, label: u32) {
        self.threads.remove(&label).iter_mut().for_each(|thread| thread.flush(context, image));
    }

    pub fn has_described(&self, label: u32) -> bool {
        self.threads.get(&label).is_some_and(Watched::was_read)
    }

    /// Leaves out the agent's own thread.
    pub fn ignore(&mut self, label: u32) {
        self.ignored = label;
        self.threads.remove(&label);
    }

    pub fn set_held(&mut self, label: u32, is_held: bool) {
        self.threads.get_mut(&label).into_iter().for_each(|thread| thread.is_held = is_held);
    }

    /// Sends where the blocked threads are, without booking their time. Tells whether any is in a new place.
    pub fn sight(&mut self, context: &mut Context, image: &mut Image, except: &FxHashSet<u32>) -> bool {
        if self.has_foreign_ids && sys::now_ns() - self.listed_ns >= LIST_EVERY_NS {
            self.list(image.pid());
        }
        let others = self.threads.iter_mut().filter(|(label, _)| !except.contains(label));
        others.filter_map(|(_, thread)| thread.sight(context, image)).count() > 0
    }

    /// One round. Tells whether any thread has moved lately.
    pub fn look(&mut self, context: &mut Context, image: &mut Image) -> bool {
        if !image.has_started() {
            return true;
        }
        if image.has_agent && sys::now_ns() - self.listed_ns >= LIST_EVERY_NS {
            self.list(image.pid());
        }
        let labels = |is_idle| self.threads.iter().filter(move |(_, t)| t.is_idle() == is_idle).map(|(&id, _)| id);
        if self.queue.is_empty() {
            self.queue.extend(labels(true));
        }
        let mut due: Vec<_> = labels(false).collect();
        let has_moved = !due.is_empty();
        due.extend(self.queue.drain(self.queue.len().saturating_sub(IDLE_THREADS_PER_ROUND)..));
        self.look_at(context, image, &due);
        has_moved
    }

    /// One round, just after one at the threads. It reads every task if it `is_thorough`.
    pub fn look_at_tasks(&mut self, context: &mut Context, image: &mut Image, is_thorough: bool) {
        self.tasks = self.tasks.take().or_else(|| Tasks::of(image));
        let Some(tasks) = &mut self.tasks else { return };
        // Only reading a thread while it is blocked finds that out otherwise.
        if tasks.has_stranger() || is_thorough {
            let memory = image.memory.snapshot();
            self.threads.values_mut().for_each(|thread| thread.reader.identify(&memory, image));
        }
        let thread =
            |(&label, it): (&u32, &Watched)| Some((it.reader.pthread?, Thread { label, moved_ns: it.moved_ns }));
        tasks.look(context, image, &self.threads.iter().filter_map(thread).collect(), is_thorough);
    }

    /// Sends all time up to now. If the count is to stop here, the next round starts it anew.
    pub fn flush(&mut self, context: &mut Context, image: &mut Image, stops: bool) {
        if context.books_waits() && image.has_started() {
            self.look_at(context, image, &self.threads.keys().copied().collect::<Vec<_>>());
            self.threads.values_mut().for_each(|thread| thread.flush(context, image));
            self.threads.values_mut().filter(|_| stops).for_each(Watched::forget);
            if context.books_tasks() {
                self.look_at_tasks(context, image, true);
                self.tasks.iter_mut().filter(|_| stops).for_each(|tasks| tasks.stop(context, image));
            }
        }
    }

    /// Sends the time that has been seen. The process has ended, or its pid is another program's by now.
    pub fn end(&mut self, context: &mut Context, image: &Image) {
        self.threads.drain().for_each(|(_, mut thread)| thread.flush(context, image));
    }

    fn look_at(&mut self, context: &mut Context, image: &mut Image, labels: &[u32]) {
        for &label in labels {
            if self.threads.get_mut(&label).is_some_and(|thread| thread.look(context, image).is_none()) {
                self.remove(context, image, label);
            }
        }
        self.name_gil_holders(image, labels);
        let piece_ns = (self.threads.len() as u64 * PIECE_NS).clamp(PIECE_BOUNDS_NS.0, PIECE_BOUNDS_NS.1);
        for label in labels {
            let Some(thread) = self.threads.get_mut(label) else { continue };
            // The holder's line is that of its latest sample, so this cannot wait.
            if thread
                .wait
                .is_some_and(|wait| wait.weight_ns >= piece_ns || wait.gil_holder != 0 && thread.has_just_moved())
            {
                thread.flush(context, image);
            }
        }
    }

    fn name_gil_holders(&mut self, image: &Image, labels: &[u32]) {
        let lock_of = |label: &u32| {
            let wait = self.threads.get(label).filter(|thread| thread.has_just_moved())?.wait?;
            (wait.cause == OffCpu::LOCK).then_some((*label, wait.futex))
        };
        let waiters: Vec<_> = labels.iter().filter_map(lock_of).collect();
        let memory = image.memory.snapshot();
        let by_pthread = LazyCell::new(|| -> FxHashMap<_, _> {
            self.threads.iter().filter_map(|(&label, t)| Some((t.reader.pthread?, (label, t.wait.is_some())))).collect()
        });
        let holder_of = |futex| {
            let pthread = image.interpreter?.gil_holder(&memory, futex, |id| by_pthread.contains_key(&id));
            by_pthread.get(&pthread?).copied()
        };
        let holders: Vec<_> = waiters.into_iter().map(|(label, futex)| (label, holder_of(futex))).collect();
        for (label, holder) in holders {
            let Some(wait) = self.threads.get_mut(&label).and_then(|thread| thread.wait.as_mut()) else { continue };
            let (holder, is_blocked) = holder.filter(|&(holder, _)| holder != label).unwrap_or_default();
            wait.gil_holder = holder;
            wait.flags = wait.flags & !OffCpu::HOLDER_BLOCKED | if is_blocked { OffCpu::HOLDER_BLOCKED } else { 0 };
        }
    }

    /// An agent does not see threads that are started by a raw `clone`, or by the C library itself.
    fn list(&mut self, pid: u32) {
        self.listed_ns = sys::now_ns();
        let known: FxHashSet<_> = self.threads.values().map(|thread| thread.tid).collect();
        for tid in procfs::threads(pid).into_iter().filter(|tid| !known.contains(tid)) {
            let foreign = self.has_foreign_ids.then(|| Status::of(tid)?.numbers("NSpid").last()).flatten();
            let label = foreign.unwrap_or(tid);
            self.threads.extend((label != self.ignored).then(|| (label, Watched::new(pid, tid, label))));
        }
    }
}
