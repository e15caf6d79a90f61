//! The live tasks of a process, who awaits whom, and the time that they wait.

mod awaiters;
mod placing;
mod task;

use std::rc::Rc;

use capture::{RunningLoop, TaskChange, TaskNews};
use runtimes::asyncio::Activity;
use rustc_hash::FxHashMap;

use super::Output;
use super::regions::Regions;
use crate::interner::{Process, Stack};
use awaiters::Awaiters;
use placing::Lane;
pub use task::Chain;
use task::{Id, Task};

/// A long wait is booked in pieces: of this length for each task, within these bounds.
const PIECE_NS: u64 = 500_000;
const PIECE_BOUNDS_NS: (u64, u64) = (250_000_000, 10_000_000_000);

pub struct Graph {
    process: Rc<Process>,
    period_ns: u64,
    tasks: FxHashMap<Id, Task>,
    awaiters: Awaiters,
    /// By the address of their outermost frame.
    roots: FxHashMap<u64, Id>,
    /// They stay until the samples of their last step have been placed.
    ended: Vec<Id>,
    /// As the last look and the one before it found them.
    loops: Vec<RunningLoop>,
    earlier_loops: Vec<RunningLoop>,
    /// By the thread that runs a loop.
    lanes: FxHashMap<u32, Lane>,
    /// The times of those two looks.
    looked_ns: (u64, u64),
    flushed_ns: u64,
    has_had_tasks: bool,
}

impl Graph {
    pub fn new(process: &Rc<Process>, period_ns: u64) -> Self {
        let (tasks, awaiters, roots, ended, loops, earlier_loops, lanes, looked_ns) = Default::default();
        let (process, flushed_ns, has_had_tasks) = (process.clone(), 0, false);
        Self {
            process,
            period_ns,
            tasks,
            awaiters,
            roots,
            ended,
            loops,
            earlier_loops,
            lanes,
            looked_ns,
            flushed_ns,
            has_had_tasks,
        }
    }

    pub fn apply(&mut self, news: TaskNews, names: &mut runtimes::Process, regions: &Regions, output: &mut Output) {
        let TaskNews { time_ns, previous_ns, loops, changes } = news;
        self.looked_ns = (previous_ns, time_ns);
        self.earlier_loops = std::mem::replace(&mut self.loops, loops);
        let mut stale = Vec::new();
        for TaskChange { id, since_ns, task } in changes {
            let affected = match task {
                Some(seen) => self.update(id, seen, names, output),
                None => self.end(id),
            };
            stale.extend(affected.into_iter().map(|id| (id, since_ns)));
        }
        let place = |one: &RunningLoop| (one.address, one.tid);
        if !self.loops.iter().map(place).eq(self.earlier_loops.iter().map(place)) {
            stale.extend(self.tasks.keys().map(|&id| (id, previous_ns.midpoint(time_ns))));
        }
        let former: Vec<_> = stale.iter().flat_map(|&(id, ns)| self.relink(id).map(move |other| (other, ns))).collect();
        stale.into_iter().chain(former).for_each(|(id, since_ns)| self.refresh(id, since_ns, regions, output));
    }

    /// The regions of the task with this outermost frame have changed.
    pub fn refresh_root(&mut self, root: u64, time_ns: u64, regions: &Regions, output: &mut Output) {
        self.roots.get(&root).copied().into_iter().for_each(|id| self.refresh(id, time_ns, regions, output));
    }

    /// Call it once all that the threads did before the last look has been placed.
    pub fn settle(&mut self, regions: &Regions, output: &mut Output) {
        for (id, mut task) in self.ended.drain(..).filter_map(|id| Some((id, self.tasks.remove(&id)?))) {
            if self.roots.get(&task.seen.root) == Some(&id) {
                self.roots.remove(&task.seen.root);
            }
            task.show_regions(&[], self.looked_ns.1, output);
        }
        // At time 0, the wait that is going on gets the new stack as a whole.
        let moved: Vec<_> = self.lanes.values_mut().filter_map(Lane::take_moved).collect();
        moved.into_iter().for_each(|id| self.refresh(id, 0, regions, output));

        let piece_ns = (self.tasks.len() as u64 * PIECE_NS).clamp(PIECE_BOUNDS_NS.0, PIECE_BOUNDS_NS.1);
        if self.looked_ns.1.saturating_sub(self.flushed_ns) >= piece_ns {
            self.flush(output);
        }
    }

    pub fn flush(&mut self, output: &mut Output) {
        let (time_ns, look_ns) = (self.looked_ns.1, self.look_ns());
        self.flushed_ns = time_ns;
        self.tasks.values_mut().for_each(|task| task.book(time_ns, look_ns, output));
    }

    /// Returns the tasks whose awaiter or stack may be another now.
    fn update(
        &mut self,
        id: Id,
        seen: runtimes::asyncio::Task,
        names: &mut runtimes::Process,
        output: &mut Output,
    ) -> Vec<Id> {
        let tid = self.thread_of(seen.event_loop);
        self.has_had_tasks |= tid.is_some();
        let task = self.tasks.entry(id).or_default();
        let affected = self.awaiters.replace(id, &task.seen, &seen);
        self.roots.extend((seen.root != 0).then_some((seen.root, id)));
        if let Some(lane) = tid.map(|tid| self.lanes.entry(tid).or_default()) {
            lane.notice(id, &seen);
        }
        task.update(seen, names, tid.map(|tid| (&self.process, tid)), self.looked_ns.0, output);
        affected
    }

    fn end(&mut self, id: Id) -> Vec<Id> {
        let Some(task) = self.tasks.get_mut(&id) else { return Vec::new() };
        let last = runtimes::asyncio::Task {
            activity: Activity::Unstarted,
            awaits: None,
            settles: Vec::new(),
            ..task.seen.clone()
        };
        let affected = self.awaiters.replace(id, &task.seen, &last);
        (task.seen, task.has_ended) = (last, true);
        self.ended.push(id);
        affected
    }

    /// Gives a task the awaiter that it has now, and returns those for whom that may make a difference.
    fn relink(&mut self, id: Id) -> impl Iterator<Item = Id> + use<> {
        let Some(task) = self.tasks.get(&id) else { return [None; 2].into_iter().flatten() };
        // Tasks can await one another in a circle.
        let is_below =
            |other: Id| std::iter::successors(Some(other), |id| self.tasks.get(id)?.awaiter).any(|it| it == id);
        let candidates = || self.awaiters.of(&task.seen.settles);
        let old = task.awaiter;
        let new =
            candidates().find(|&other| Some(other) == old).or_else(|| candidates().find(|&other| !is_below(other)));
        let (was_busy, is_busy) = (task.is_counted, task.seen.activity != Activity::Unstarted);
        if (old, was_busy) == (new, is_busy) {
            return [None; 2].into_iter().flatten();
        }
        if let Some(parent) = old.and_then(|old| self.tasks.get_mut(&old)) {
            parent.awaited.remove(&id);
            parent.busy_awaited -= usize::from(was_busy);
        }
        if let Some(parent) = new.and_then(|new| self.tasks.get_mut(&new)) {
            parent.awaited.insert(id);
            parent.busy_awaited += usize::from(is_busy);
        }
        self.tasks.entry(id).and_modify(|task| (task.awaiter, task.is_counted) = (new, is_busy));
        [old, new].into_iter().flatten()
    }

    /// Brings the stack, the regions and the wait of a task up to date, and then those of the tasks that it awaits.
    fn refresh(&mut self, id: Id, time_ns: u64, regions: &Regions, output: &mut Output) {
        let (mut pending, look_ns) = (vec![id], self.look_ns());
        while let Some(id) = pending.pop() {
            let Some(task) = self.tasks.get(&id) else { continue };
            let (tid, awaiter) =
                (self.thread_of(task.seen.event_loop), task.awaiter.and_then(|id| self.tasks.get(&id)));
            let base = || -> Option<Stack> { self.lanes.get(&tid?).filter(|_| task.seen.stops_loop)?.base() };
            let (above, track) = awaiter.map_or_else(|| (base(), None), |its| (its.stack(), its.chain.track()));
            let inherited = awaiter.map_or(&[][..], Task::regions);
            let open: Vec<_> = inherited.iter().chain(regions.of_task(task.seen.root)).cloned().collect();

            let Some(task) = self.tasks.get_mut(&id) else { continue };
            let has_moved = task.stand_under(above, track);
            let has_other_regions = !task.has_ended && task.show_regions(&open, time_ns, output);
            task.wait(tid.is_some(), time_ns, look_ns, output);
            if has_moved || has_other_regions {
                pending.extend(&task.awaited);
            }
        }
    }

    fn thread_of(&self, event_loop: Option<u64>) -> Option<u32> {
        self.loops.iter().find(|one| Some(one.address) == event_loop).map(|one| one.tid)
    }

    fn look_ns(&self) -> u64 {
        self.looked_ns.1.saturating_sub(self.looked_ns.0).max(self.period_ns)
    }
}
