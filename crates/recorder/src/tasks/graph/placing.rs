//! Finding the task that a thread was running.

use std::rc::Rc;

use profile::FrameFlags;
use runtimes::Frame;
use runtimes::asyncio::{self, Activity};

use super::Graph;
use super::task::{Chain, Id};
use crate::interner::{Stack, Track};
use crate::tasks::Output;
use crate::tasks::regions::Shown;
use crate::tasks::sighting::{Owner, Sighting, is_same};

/// The track for what a loop runs beside the tasks that the looks have seen.
const OTHERS: &str = "[callbacks and brief tasks]";

/// A thread that runs a loop.
#[derive(Default)]
pub struct Lane {
    /// What has called the loop: as it was sampled, and as it is shown.
    base: Option<(Stack, Stack)>,
    has_new_base: bool,
    /// The task that the thread waits for, and the one that was last seen running.
    main: Option<Id>,
    running: Option<Id>,
    others: Option<(Rc<Chain>, Shown)>,
}

impl Lane {
    pub fn notice(&mut self, id: Id, task: &asyncio::Task) {
        self.main = task.stops_loop.then_some(id).or(self.main);
        self.running = (task.activity == Activity::Running).then_some(id).or(self.running);
    }

    pub fn base(&self) -> Option<Stack> {
        self.base.as_ref().map(|(_, shown)| shown.clone())
    }

    /// The task whose base has changed since the last call.
    pub fn take_moved(&mut self) -> Option<Id> {
        self.main.filter(|_| std::mem::take(&mut self.has_new_base))
    }

    fn set_base(&mut self, base: &Stack) {
        if !is_same(Some(base), self.base.as_ref().map(|(sampled, _)| sampled)) {
            let flagged = |frame: &Rc<Frame>| {
                Rc::new(Frame { flags: frame.flags | FrameFlags::RUNS_LOOP, ..Frame::clone(frame) })
            };
            let shown = Stack::extend(None, base.path().into_iter().map(Stack::frame).map(flagged));
            (self.base, self.has_new_base) = (shown.map(|shown| (base.clone(), shown)), true);
        }
    }
}

impl Graph {
    /// Finds the owner of a sighting, and learns from it what has called the loop.
    pub fn place(&mut self, sighting: &mut Sighting, output: &mut Output) {
        if let Some(base) = &sighting.base {
            self.lanes.entry(sighting.tid).or_default().set_base(base);
        }
        self.place_again(sighting);
        let has_loop = self.loops.iter().chain(&self.earlier_loops).any(|one| one.tid == sighting.tid);
        if sighting.owner.is_none() && has_loop && self.has_had_tasks {
            sighting.owner = self.in_greenlet(sighting).or_else(|| self.among_others(sighting, output));
        }
    }

    /// A thread can block in a job before anyone awaits that.
    pub fn place_again(&self, sighting: &mut Sighting) {
        let owner = |&(root, code, depth): &(u64, u64, usize)| {
            let task = self
                .tasks
                .get(self.roots.get(&root)?)
                .filter(|task| task.seen.frames.first().is_some_and(|it| it.code == code))?;
            Some(Owner {
                chain: task.chain.clone(),
                root,
                depth: if task.is_job() { sighting.job_below(depth)? } else { sighting.task_from(depth) },
            })
        };
        if sighting.owner.is_none() {
            sighting.owner = sighting.frames.iter().find_map(owner);
        }
    }

    /// Which of its turns a thread's loop was in. Those between two looks are taken to be alike.
    pub fn turn_at(&self, sighting: &Sighting) -> Option<u64> {
        let [before, after] =
            [&self.earlier_loops, &self.loops].map(|all| all.iter().find(|one| one.tid == sighting.tid));
        let (first, last) = (before.or(after)?.turns, after.or(before)?.turns);
        let (previous_ns, time_ns) = self.looked_ns;
        let share =
            sighting.time_ns.saturating_sub(previous_ns) as f64 / time_ns.saturating_sub(previous_ns).max(1) as f64;
        // A blocked thread is seen in the same round as its loop.
        let share = if sighting.is_blocked { 1.0 } else { share.min(1.0) };
        Some(first.saturating_add((last.saturating_sub(first) as f64 * share).round() as u64))
    }

    /// A greenlet's Python frames do not lead to those of the task that has switched to it, as SQLAlchemy's do not.
    fn in_greenlet(&self, sighting: &Sighting) -> Option<Owner> {
        let (lane, &(root, _, depth)) = (self.lanes.get(&sighting.tid)?, sighting.frames.first()?);
        let (base, _) = lane.base.as_ref().filter(|_| sighting.base.is_none())?;
        let function = sighting.function_at(depth)?;
        let task =
            self.tasks.get(&lane.running?).filter(|_| base.frames_up().all(|frame| frame.function != *function))?;
        (task.seen.activity == Activity::Running).then(|| Owner { chain: task.chain.clone(), root, depth })
    }

    fn among_others(&mut self, sighting: &Sighting, output: &mut Output) -> Option<Owner> {
        let depth = sighting.callback?;
        let new = || (Chain::on(Track::task(&self.process, sighting.tid, OTHERS)), Shown::default());
        let (chain, shown) = self.lanes.entry(sighting.tid).or_default().others.get_or_insert_with(new);
        shown.change(&chain.track()?, &sighting.regions, sighting.time_ns, output);
        let root = sighting.frames.iter().find(|frame| frame.2 >= depth).map_or(0, |frame| frame.0);
        Some(Owner { chain: chain.clone(), root, depth })
    }
}
