//! Work that one thread does for another: the samples of workers, on their way to the line that asked.
//!
//! A worker's sample is held until its caller's later sightings have arrived. It stays the worker's own, so views by
//! thread and by process are unchanged.

use std::collections::VecDeque;
use std::rc::Rc;

use profile::memory::MemoryChange;
use profile::{Activity, Metric, TrackKind, state};
use rustc_hash::FxHashMap;

use super::duty::Duty;
use super::executors::Task;
use super::family::Family;
use super::libraries::{self, Asker, Work};
use super::lineage::Lineage;
use super::trail::Sighting;
use crate::interner::{Allocation, Process, Sample, Stack, Track};

/// On a busy machine, a sleeping caller is found this late.
const HOLD_NS: u64 = 250_000_000;
const TRAIL_NS: u64 = 4 * HOLD_NS;
/// A library's new thread is watched for at most this long before its samples are charged to anybody.
const TRIAL_NS: u64 = 2_000_000_000;
const TICK_NS: u64 = 10_000_000;
/// Time in which no thread ran tells nothing of who would have.
const LONGEST_TICK_NS: u64 = 100_000_000;
/// A program can write any time into its ring.
const MAX_HELD: usize = 1 << 18;

/// A sample, and the stack that it has if its thread proves to be a pool's.
type Undecided = (Sample, Option<Stack>);

pub struct MemoryEvent {
    pub time_ns: u64,
    pub process: Rc<Process>,
    pub change: MemoryChange<Allocation>,
}

/// A thread whose samples are held. From its first one on they all are, so that they stay in order.
struct Worker {
    track: Rc<Track>,
    /// The first thing that it was seen to do, if it is a library's thread.
    work: Option<Work>,
    duty: Duty,
    /// Until its trial is over: when that began, and its samples.
    trial: Option<(u64, Vec<Undecided>)>,
    ended_ns: Option<u64>,
}

#[derive(Default)]
pub struct Delegation {
    family: Family,
    workers: FxHashMap<*const Track, Worker>,
    held: VecDeque<Sample>,
    ready: VecDeque<Sample>,
    /// A block must stay in order with its free and with the blocks of other processes, so all are held or none.
    held_memory: VecDeque<MemoryEvent>,
    ready_memory: VecDeque<MemoryEvent>,
    now_ns: u64,
    ticked_ns: u64,
}

impl Delegation {
    pub fn start_process(&mut self, pid: u32, parent_pid: u32) {
        self.family.start_process(pid, parent_pid);
    }

    pub fn end_process(&mut self, pid: u32) {
        self.family.end_process(pid, self.now_ns);
        let own = self.workers.values_mut().filter(|worker| worker.track.process.pid == pid);
        own.for_each(|worker| worker.ended_ns = Some(self.now_ns));
    }

    pub fn end_thread(&mut self, track: &Rc<Track>) {
        self.family.end_thread(track, self.now_ns);
        self.workers.entry(Rc::as_ptr(track)).and_modify(|worker| worker.ended_ns = Some(self.now_ns));
    }

    /// Notes where a thread was.
    pub fn observe(&mut self, track: Rc<Track>, time_ns: u64, stack: Stack, is_blocked: bool) {
        let kept_ns = if self.is_holding() { TRAIL_NS } else { 0 };
        self.family.observe(Sighting::new(track, time_ns, Some(stack), is_blocked), kept_ns);
    }

    pub fn add(&mut self, sample: Sample) {
        let key = Rc::as_ptr(&sample.track);
        match (sample.track.kind == TrackKind::Thread).then(|| Lineage::of(&sample.stack)) {
            Some(Lineage::Serving) => {
                let task = Task::of(&sample.stack).filter(|task| !task.is_idle(sample.activity));
                if let Some(kind) = task.and_then(|task| task.executor) {
                    self.family.note_work(&sample.track, kind, sample.time_ns);
                }
                self.workers.entry(key).or_insert_with(|| Worker::new(&sample, None));
            }
            Some(Lineage::Native) if self.workers.get(&key).is_none_or(|worker| worker.work.is_none()) => {
                if let Some(work) = Work::of(&sample.stack).filter(|_| wants_cpu(&sample)) {
                    self.workers.insert(key, Worker::new(&sample, Some(work)));
                }
            }
            _ => {}
        }
        if self.workers.contains_key(&key) { self.held.push_back(sample) } else { self.ready.push_back(sample) }
    }

    pub fn add_memory(&mut self, event: MemoryEvent) {
        let is_workers = |new: &Allocation| matches!(Lineage::of(&new.stack), Lineage::Native | Lineage::Serving);
        match self.is_holding() || matches!(&event.change, MemoryChange::Allocate(new) if is_workers(new)) {
            true => self.held_memory.push_back(event),
            false => self.ready_memory.push_back(event),
        }
    }

    pub fn take_memory(&mut self) -> Option<MemoryEvent> {
        self.ready_memory.pop_front()
    }

    /// The next sample whose stack is final.
    pub fn take(&mut self) -> Option<Sample> {
        self.ready.pop_front()
    }

    /// Events up to about this time have arrived.
    pub fn advance_to(&mut self, time_ns: u64) {
        self.now_ns = self.now_ns.max(time_ns);
        self.settle(self.now_ns.saturating_sub(HOLD_NS));
    }

    /// So much time has passed without an event.
    pub fn advance_by(&mut self, ns: u64) {
        self.advance_to(self.now_ns.saturating_add(ns));
    }

    /// Decides on all that is held, by what is known now.
    pub fn flush(&mut self) {
        self.settle(self.now_ns);
        while let Some(sample) = self.held.pop_front() {
            self.resolve(sample);
        }
        self.workers.values_mut().for_each(|worker| worker.release(&mut self.ready));
        self.settle_memory(u64::MAX);
    }

    fn is_holding(&self) -> bool {
        !self.workers.is_empty() || !self.held_memory.is_empty()
    }

    fn settle(&mut self, until_ns: u64) {
        while self.held.front().is_some_and(|first| first.time_ns <= until_ns || self.held.len() > MAX_HELD)
            && let Some(sample) = self.held.pop_front()
        {
            self.tick(sample.time_ns.min(until_ns));
            self.resolve(sample);
        }
        self.tick(until_ns);
        self.settle_memory(until_ns);
    }

    fn settle_memory(&mut self, until_ns: u64) {
        while self.held_memory.front().is_some_and(|it| it.time_ns <= until_ns || self.held_memory.len() > MAX_HELD)
            && let Some(event) = self.held_memory.pop_front()
        {
            let change = event.change.map(|new| self.place_block(new));
            self.ready_memory.push_back(MemoryEvent { change, ..event });
        }
    }

    /// It cannot wait for the end of its thread's trial, and so goes by what is known of that thread by now.
    fn place_block(&self, new: Allocation) -> Allocation {
        let Allocation { block, track, stack } = new;
        let has_own_work = self.workers.get(&Rc::as_ptr(&track)).is_some_and(|worker| worker.duty.has_own_work());
        let work = Work::of(&stack).filter(|_| !has_own_work);
        let stack = match work.map(|work| work.asker(self.family.trails_beside(&track), block.time_ns)) {
            Some(Asker::One(grafted)) => grafted,
            _ => stack,
        };
        Allocation { stack: self.family.place(&track, block.time_ns, Activity::User, stack), block, track }
    }

    /// Counts the time with and without a caller, and ends the trials and the threads that are due.
    fn tick(&mut self, time_ns: u64) {
        let elapsed_ns = time_ns.saturating_sub(self.ticked_ns).min(LONGEST_TICK_NS);
        if elapsed_ns < TICK_NS {
            return;
        }
        let sweeps = time_ns / TRAIL_NS != std::mem::replace(&mut self.ticked_ns, time_ns) / TRAIL_NS;
        let mut called = FxHashMap::default();
        for worker in self.workers.values_mut() {
            if let Some(work) = worker.work.as_ref().filter(|_| worker.ended_ns.is_none_or(|end| time_ns <= end)) {
                let has_caller = || work.has_caller(self.family.trails_beside(&worker.track), time_ns);
                let library = (worker.track.process.pid, Rc::as_ptr(&work.home));
                worker.duty.add(*called.entry(library).or_insert_with(has_caller), 0, elapsed_ns);
            }
            let is_over = |(start_ns, samples): &(u64, Vec<_>)| {
                worker.duty.is_known() || time_ns.saturating_sub(*start_ns) >= TRIAL_NS || samples.len() > MAX_HELD
            };
            if worker.trial.as_ref().is_some_and(is_over) {
                log::debug!("thread {} is judged by {:?}", worker.track.tid, worker.duty);
                worker.release(&mut self.ready);
                worker.trial = None;
            }
        }
        if sweeps {
            let oldest_ns = time_ns.saturating_sub(TRAIL_NS);
            self.workers.retain(|_, it| it.trial.is_some() || it.ended_ns.is_none_or(|ended_ns| ended_ns >= oldest_ns));
            self.family.forget(oldest_ns);
        }
    }

    fn resolve(&mut self, mut sample: Sample) {
        // A wait is stamped with its end, by which time its caller may have moved on.
        let lead_ns = if sample.activity == Activity::OffCpu { (sample.value / 2).min(HOLD_NS) } else { 0 };
        let (track, time_ns) = (sample.track.clone(), sample.time_ns.saturating_sub(lead_ns));
        let work = Work::of(&sample.stack).filter(|_| wants_cpu(&sample));
        let asker = work.map(|work| work.asker(self.family.trails_beside(&track), time_ns));
        let Some(worker) = self.workers.get_mut(&Rc::as_ptr(&track)) else { return self.ready.push_back(sample) };
        if let Some(asker) =
            asker.as_ref().filter(|_| sample.metric == Metric::Time && sample.activity != Activity::OffCpu)
        {
            worker.duty.add(!matches!(asker, Asker::Nobody), sample.value, 0);
        }
        let place = |stack| self.family.place(&track, time_ns, sample.activity, stack);
        let as_worker = match asker {
            Some(Asker::One(stack)) => Some(place(stack)),
            Some(Asker::Several) => Some(libraries::with_several_callers(&sample.stack)),
            Some(Asker::Nobody) | None => None,
        };
        sample.stack = place(sample.stack);
        match &mut worker.trial {
            Some((_, samples)) => samples.push((sample, as_worker)),
            None => self.ready.push_back(judged(&worker.duty, sample, as_worker)),
        }
    }
}

impl Worker {
    fn new(first: &Sample, work: Option<Work>) -> Self {
        let trial = work.is_some().then(|| (first.time_ns, Vec::new()));
        Self { track: first.track.clone(), work, duty: Duty::default(), trial, ended_ns: None }
    }

    fn release(&mut self, ready: &mut VecDeque<Sample>) {
        let samples = self.trial.iter_mut().flat_map(|(_, samples)| samples.drain(..));
        ready.extend(samples.map(|(sample, as_worker)| judged(&self.duty, sample, as_worker)));
    }
}

fn judged(duty: &Duty, sample: Sample, as_worker: Option<Stack>) -> Sample {
    Sample { stack: as_worker.filter(|_| !duty.has_own_work()).unwrap_or(sample.stack), ..sample }
}

/// A library's thread that is blocked does nothing for anybody.
fn wants_cpu(sample: &Sample) -> bool {
    sample.activity != Activity::OffCpu || sample.stack.frame().function.name == state::PREEMPTED
}
