//! Time by asyncio task.
//!
//! A task that waits is on no thread's stack, and its time comes from the looks at the process's tasks. A task that runs
//! has copies of its thread's samples, down through native code. Either way, its stack starts with those that await it.

mod graph;
mod regions;
mod sighting;
mod stalls;

use std::rc::Rc;

use capture::TaskNews;
use profile::{Activity, MarkKind, state};
use protocol::record::PythonEntry;
use runtimes::raw::{RawStack, Walk};
use rustc_hash::FxHashMap;

use crate::interner::MAX_WEIGHT_NS;
use crate::interner::{Interner, Process, Sample, Stack, Track};
use graph::Graph;
use regions::Regions;
use sighting::{Owner, Roles, Sighting};
use stalls::Stall;

/// The most that waits for the next look. With more, no loop is running.
const MAX_HELD: usize = 4096;

/// What is ready for the interner.
#[derive(Default)]
pub struct Output {
    pub samples: Vec<Sample>,
    pub marks: Vec<(u64, Rc<Track>, MarkKind)>,
    pub names: Vec<(Rc<Track>, String)>,
}

impl Output {
    pub fn hand_to(&mut self, interner: &mut Interner) {
        self.names.drain(..).for_each(|(track, name)| interner.rename(&track, name));
        self.marks.drain(..).for_each(|(time_ns, track, kind)| interner.add_mark(time_ns, Some(&track), kind));
        self.samples
            .drain(..)
            .for_each(|sample| interner.add_sample(&Sample { value: sample.value.min(MAX_WEIGHT_NS), ..sample }));
    }
}

/// The tasks of one process.
pub struct Tasks {
    pub output: Output,
    regions: Regions,
    /// Only with the async clock.
    graph: Option<Graph>,
    roles: Roles,
    /// What threads did since the last look, in order. Only the next look may know the task that they ran.
    held: Vec<Held>,
    threads: FxHashMap<u32, Thread>,
}

enum Held {
    Sighting(Sighting),
    Sample(Sample),
}

#[derive(Default)]
struct Thread {
    running: Option<Place>,
    blocked: Option<Place>,
    was_last_blocked: bool,
}

/// Where a thread was last seen, and the stall of its loop that this is part of.
struct Place {
    sighting: Sighting,
    stall: Option<Rc<Stall>>,
}

impl Tasks {
    pub fn new(process: &Rc<Process>, has_clock: bool, period_ns: u64) -> Self {
        let (output, regions, roles, held, threads) = Default::default();
        Self { output, regions, graph: has_clock.then(|| Graph::new(process, period_ns)), roles, held, threads }
    }

    pub fn set_interpreter(&mut self, interpreter: &walk::Interpreter) {
        self.regions.frame_offset = runtimes::asyncio::Asyncio::of(interpreter).map_or(0, |it| it.frame_offset());
    }

    /// One end of a region in the task that runs `coroutine`.
    pub fn mark(&mut self, thread: &Rc<Track>, coroutine: u64, name: String, is_end: bool, time_ns: u64) {
        let root = self.regions.mark(thread, coroutine, name, is_end, time_ns, &mut self.output);
        self.graph.iter_mut().for_each(|graph| graph.refresh_root(root, time_ns, &self.regions, &mut self.output));
    }

    /// Takes note of each stack of a thread, before the samples that have it.
    pub fn observe(
        &mut self,
        thread: &Rc<Track>,
        raw: &RawStack,
        names: &runtimes::Process,
        stack: &Stack,
        is_blocked: bool,
    ) {
        let entries = names.entries(raw);
        if raw.walk == Walk::Done {
            self.regions.observe(thread, entries, raw.time_ns, is_blocked, &mut self.output);
        }
        if self.graph.is_some() {
            let regions = self.regions.current(raw.tid).to_vec();
            let sighting = Sighting::new(&mut self.roles, raw, entries, stack, is_blocked, regions);
            self.hold(Held::Sighting(sighting));
        }
    }

    /// Lets a region hold a block of memory that its task has allocated.
    pub fn observe_allocation(&mut self, thread: &Rc<Track>, entries: &[PythonEntry], time_ns: u64) {
        self.regions.observe(thread, entries, time_ns, false, &mut self.output);
    }

    /// Takes each sample of a thread's time, with the stack that the thread itself had.
    pub fn copy(&mut self, sample: &Sample) {
        if self.graph.is_some() {
            self.hold(Held::Sample(sample.clone()));
        }
    }

    pub fn add_news(&mut self, news: TaskNews, names: &mut runtimes::Process) {
        let Some(graph) = &mut self.graph else { return };
        graph.apply(news, names, &self.regions, &mut self.output);
        self.release();
    }

    pub fn end_thread(&mut self, tid: u32) {
        self.regions.end_thread(tid);
        self.release();
        if let Some(Thread { running, blocked, .. }) = self.threads.remove(&tid) {
            running.into_iter().chain(blocked).for_each(|place| place.leave(&mut self.output));
        }
    }

    /// Books all time up to the last look.
    pub fn flush(&mut self) {
        self.release();
        self.graph.iter_mut().for_each(|graph| graph.flush(&mut self.output));
        let places = self.threads.values().flat_map(|thread| thread.running.iter().chain(&thread.blocked));
        places.filter_map(|place| place.stall.as_ref()).for_each(|stall| stall.flush(&mut self.output));
    }

    fn hold(&mut self, held: Held) {
        self.held.push(held);
        if self.held.len() > MAX_HELD {
            self.release();
        }
    }

    fn release(&mut self) {
        let Some(graph) = &mut self.graph else { return };
        for held in self.held.drain(..) {
            match held {
                Held::Sighting(mut sighting) => {
                    graph.place(&mut sighting, &mut self.output);
                    self.threads.entry(sighting.tid).or_default().move_to(sighting, graph, &mut self.output);
                }
                Held::Sample(sample) => {
                    let Some(place) = self.threads.get_mut(&sample.track.tid).and_then(|it| it.place_of(&sample))
                    else {
                        continue;
                    };
                    graph.place_again(&mut place.sighting);
                    let Some(copy) = place.sighting.copy(sample) else { continue };
                    place.stall.iter().for_each(|stall| stall.add(&copy));
                    self.output.samples.push(copy);
                }
            }
        }
        graph.settle(&self.regions, &mut self.output);
    }
}

impl Thread {
    fn move_to(&mut self, mut sighting: Sighting, graph: &Graph, output: &mut Output) {
        let latest = if self.was_last_blocked { &self.blocked } else { &self.running };
        if sighting.is_unreadable {
            // Its stack shows the gap. The task most likely goes on, and so does its stall.
            sighting.owner =
                latest.as_ref().and_then(|place| place.sighting.owner.clone()).map(|it| Owner { depth: 0, ..it });
        }
        let turn = graph.turn_at(&sighting).zip(sighting.owner.as_ref()).map(|(turn, owner)| (turn, owner.root));
        let going_on = latest.as_ref().and_then(|place| place.stall.clone()).filter(|stall| Some(stall.turn) == turn);
        let stall = going_on.or_else(|| turn.map(Stall::new));
        self.was_last_blocked = sighting.is_blocked;
        let place = if sighting.is_blocked { &mut self.blocked } else { &mut self.running };
        place.replace(Place { sighting, stall }).into_iter().for_each(|old| old.leave(output));
    }

    /// A thread that is preempted as it wakes has the stack at which it ran before the wait, in a task that is long gone.
    fn place_of(&mut self, sample: &Sample) -> Option<&mut Place> {
        let is_preempted = sample.stack.frame().function.name == state::PREEMPTED;
        match sample.activity {
            Activity::OffCpu if !is_preempted => self.blocked.as_mut(),
            _ => self.running.as_mut().filter(|_| !is_preempted || !self.was_last_blocked),
        }
    }
}

impl Place {
    /// A stall is over once no sample can be added to it.
    fn leave(self, output: &mut Output) {
        self.stall.and_then(Rc::into_inner).into_iter().for_each(|stall| stall.flush(output));
    }
}
