//! Looking at the asyncio tasks of a process, round after round, and telling what has changed.
//!
//! A round reads the tasks that have moved lately, and a few of the others in turn. So its cost does not grow with the
//! number of tasks that only wait.

mod delays;
mod loops;
mod news;
mod roster;

use runtimes::asyncio::{Asyncio, Objects, WeakSet};
use rustc_hash::FxHashMap;
use walk::Memory;

use delays::Delays;
use loops::Loops;
pub use loops::Thread;
use news::{Followed, Teller};
pub use news::{RunningLoop, TaskChange, TaskNews};
use roster::Roster;

use crate::collect::{Context, Event, Image};
use crate::sys;

/// After a round we rest this many times as long as it took.
const REST_FACTOR: u64 = 12;
const FORGET_EVERY_NS: u64 = 1_000_000_000;
/// A thread can block in a job before the one that has handed it over goes on to await it.
const JOB_SETTLES_NS: u64 = 100_000_000;
const MAX_TASKS_PER_ROUND: usize = 1 << 20;

/// When the tasks of all processes are next due.
#[derive(Default)]
pub struct TaskPace {
    due_ns: u64,
    last_cost_ns: u64,
}

impl TaskPace {
    pub fn run_if_due(&mut self, round: impl FnOnce()) {
        let start_ns = sys::now_ns();
        if start_ns >= self.due_ns {
            let start_cpu_ns = sys::thread_cpu_ns();
            round();
            // One slow round means only that many tasks were made at once.
            let cost_ns = sys::thread_cpu_ns() - start_cpu_ns;
            self.due_ns =
                start_ns + cost_ns.min(std::mem::replace(&mut self.last_cost_ns, cost_ns)) * (REST_FACTOR + 1);
        }
    }
}

pub struct Tasks {
    asyncio: Asyncio,
    loops: Loops,
    /// By their interpreter. A search that has failed is not repeated at once.
    sets: FxHashMap<u64, Option<WeakSet>>,
    roster: Roster,
    /// By the state of the thread that runs them.
    jobs: FxHashMap<u64, Followed>,
    last_id: u64,
    /// Those that the last round has read for its threads and for the tasks that move.
    pages: Vec<u64>,
    looked_ns: u64,
    /// Nothing that counts had changed unseen by this time.
    quiet_ns: u64,
    forgotten_ns: u64,
    delays: Delays,
}

impl Tasks {
    pub fn of(image: &Image) -> Option<Self> {
        let asyncio = Asyncio::of(image.interpreter.as_ref()?)?;
        let (loops, sets, roster, jobs, last_id, pages, forgotten_ns, delays) = Default::default();
        let (looked_ns, quiet_ns) = (0, 0);
        Some(Self { asyncio, loops, sets, roster, jobs, last_id, pages, looked_ns, quiet_ns, forgotten_ns, delays })
    }

    /// Whether some thread that runs a loop is not known by its `pthread_t` yet.
    pub fn has_stranger(&self) -> bool {
        self.loops.has_stranger
    }

    /// One round, which reads every task if it `is_thorough`. `threads` are by their `pthread_t`.
    pub fn look(
        &mut self,
        context: &mut Context,
        image: &mut Image,
        threads: &FxHashMap<u64, Thread>,
        is_thorough: bool,
    ) {
        let now_ns = sys::now_ns();
        if self.looked_ns == 0 {
            (self.looked_ns, self.quiet_ns) = (now_ns, now_ns);
            self.roster.owe_all();
        }
        let previous_ns = std::mem::replace(&mut self.looked_ns, now_ns);
        if is_thorough || threads.values().any(|thread| thread.moved_ns >= previous_ns) || self.loops.has_stranger {
            self.roster.owe_all();
        }
        let had_loops = !self.loops.running.is_empty();
        let mut changes = Vec::new();
        if self.roster.is_owed() {
            changes = self.read(context, image, threads, previous_ns, is_thorough);
        } else {
            self.quiet_ns = now_ns;
        }
        if had_loops || !self.loops.running.is_empty() {
            let loops = self.loops.running.clone();
            image.emit(context, Event::Tasks(Box::new(TaskNews { time_ns: now_ns, previous_ns, loops, changes })));
        }
        if had_loops {
            let notes = self.delays.notes(now_ns - previous_ns, context.look_period_ns(), self.roster.lap());
            notes.for_each(|note| image.emit(context, Event::Note(note)));
        }
    }

    /// No task has time until the next look.
    pub fn stop(&mut self, context: &mut Context, image: &Image) {
        let time_ns = std::mem::take(&mut self.looked_ns);
        if !std::mem::take(&mut self.loops).running.is_empty() {
            image.emit(
                context,
                Event::Tasks(Box::new(TaskNews { time_ns, previous_ns: time_ns, ..TaskNews::default() })),
            );
        }
    }

    fn read(
        &mut self,
        context: &mut Context,
        image: &mut Image,
        threads: &FxHashMap<u64, Thread>,
        previous_ns: u64,
        is_thorough: bool,
    ) -> Vec<TaskChange> {
        let (now_ns, process) = (self.looked_ns, image.memory);
        if now_ns - self.forgotten_ns >= FORGET_EVERY_NS {
            self.forgotten_ns = now_ns;
            self.asyncio.forget();
            self.sets.retain(|_, set| set.is_some());
        }
        let (familiar, other) = (process.snapshot_expecting(std::mem::take(&mut self.pages)), process.snapshot());
        let (objects, other_objects) = (self.asyncio.objects(&familiar), self.asyncio.objects(&other));
        self.loops.read(&self.asyncio, &familiar, process.pid, threads, is_thorough);
        if self.loops.running.is_empty() {
            self.roster.excuse_all();
            (self.pages, self.quiet_ns) = (familiar.used_pages(), now_ns);
            return Vec::new();
        }

        let mut due = Vec::new();
        if objects.has_task_lists() {
            let newest = self.loops.states().filter_map(|(state, _)| objects.newest_task(state));
            newest.for_each(|task| self.roster.call(task, previous_ns, &mut due));
        } else {
            for interpreter in self.loops.interpreters(&objects) {
                let set = self.sets.entry(interpreter).or_insert_with(|| other_objects.weak_set(interpreter));
                let (new, old) = set.as_mut().and_then(|set| set.changes(&objects, &process)).unwrap_or_default();
                old.into_iter().for_each(|reference| self.roster.strike(reference, &mut due));
                new.into_iter().for_each(|reference| self.roster.call(reference, previous_ns, &mut due));
            }
        }
        let idle = self.roster.take_due(now_ns, is_thorough, &mut due);

        let (runtime, loops, last_id) = (self.asyncio.runtime(), &self.loops.running, &mut self.last_id);
        let mut teller = Teller::new(context, image, runtime, loops, last_id, self.quiet_ns..now_ns);
        check(&mut self.roster, due, &objects, &familiar, &mut teller, previous_ns);
        check(&mut self.roster, idle, &other_objects, &other, &mut teller, previous_ns);

        let workers: FxHashMap<_, _> = self.loops.workers(threads).collect();
        for (_, mut job) in self.jobs.extract_if(|state, _| !workers.contains_key(state)) {
            teller.update(&mut job, None, &familiar);
        }
        for (state, thread) in workers {
            let job = self.jobs.entry(state).or_insert_with(|| Followed::new(0));
            if thread.moved_ns + JOB_SETTLES_NS < job.checked_ns {
                job.checked_ns = now_ns;
            } else if let Some(found) = objects.job(state) {
                job.checked_ns = job.checked_ns.max(previous_ns);
                teller.update(job, found, &familiar);
            }
        }
        self.pages = familiar.used_pages();
        teller.changes
    }
}

fn check<M: Memory>(
    roster: &mut Roster,
    mut due: Vec<u64>,
    objects: &Objects<M>,
    memory: &M,
    teller: &mut Teller,
    previous_ns: u64,
) {
    for _ in 0..MAX_TASKS_PER_ROUND {
        let Some(key) = due.pop() else { break };
        let Some(entry) = roster.begin_check(key, teller.now_ns()) else { continue };
        let address =
            if objects.has_task_lists() { Some(key) } else { objects.referent(key).filter(|_| entry.is_listed) };
        let Some(task) = address.map_or(Some(None), |address| objects.task(address)) else { continue };
        if objects.has_task_lists() {
            entry.is_listed = task.is_some();
        }
        let has_moved = teller.update(&mut entry.followed, task, memory);
        // New tasks are at the end of a list, and an old entry's address may have gone to one of them.
        let older = entry.is_listed.then(|| objects.older_task(key)).flatten();
        let is_new = std::mem::take(&mut entry.followed.is_new);
        roster.end_check(key, has_moved, teller.now_ns());
        if let Some(older) = older.filter(|&older| is_new || !roster.has(older)) {
            roster.call(older, previous_ns, &mut due);
        }
    }
}
