//! One task: its stack, and the wait that it is in.

use std::cell::RefCell;
use std::rc::Rc;

use profile::{Metric, state};
use runtimes::Frame;
use runtimes::asyncio::{self, Activity, Name};
use rustc_hash::FxHashSet;

use crate::interner::{Process, Sample, Stack, Track};
use crate::tasks::Output;
use crate::tasks::regions::Shown;
use crate::tasks::sighting::{is_same, is_wrapper};

pub type Id = u64;

const COMPILED: &str = "[compiled coroutine]";

/// What a sample of a running task needs. It may come after the task has ended.
#[derive(Default)]
pub struct Chain {
    /// A job in a pool's thread has that of its awaiter.
    track: RefCell<Option<Rc<Track>>>,
    /// The stack at which it was last awaited. It stays while the awaiter does something else, as between two results of
    /// `as_completed`.
    above: RefCell<Option<Stack>>,
}

impl Chain {
    pub fn on(track: Rc<Track>) -> Rc<Self> {
        Rc::new(Self { track: Some(track).into(), above: None.into() })
    }

    pub fn track(&self) -> Option<Rc<Track>> {
        self.track.borrow().clone()
    }

    pub fn above(&self) -> Option<Stack> {
        self.above.borrow().clone()
    }
}

#[derive(Default)]
pub struct Task {
    pub seen: asyncio::Task,
    pub has_ended: bool,
    pub chain: Rc<Chain>,
    pub awaiter: Option<Id>,
    pub awaited: FxHashSet<Id>,
    /// How many of those have started, and whether this one is counted so by its own awaiter.
    pub busy_awaited: usize,
    pub is_counted: bool,
    frames: Vec<Rc<Frame>>,
    /// Nothing while it has to be built anew.
    stack: Option<Stack>,
    /// The stack of the time that has not been booked, and since when.
    wait: Option<(Stack, u64)>,
    regions: Shown,
    /// Until it has had regions: the last time at which it was not there.
    unborn_ns: Option<u64>,
}

impl Task {
    /// `home` is the process and the thread of its loop.
    pub fn update(
        &mut self,
        seen: asyncio::Task,
        names: &mut runtimes::Process,
        home: Option<(&Rc<Process>, u32)>,
        previous_ns: u64,
        output: &mut Output,
    ) {
        let was_wrapper = self.frames.first().is_some_and(|frame| is_wrapper(&frame.function));
        if seen.frames != self.seen.frames || self.frames.is_empty() {
            let named = seen.frames.iter().map(|frame| names.python_frame(frame.code, frame.offset));
            self.frames = named.map(|frame| frame.unwrap_or_else(|| Frame::state(state::TRUNCATED))).collect();
            self.frames.extend(seen.frames.is_empty().then(|| Frame::state(COMPILED)));
            if self.frames.len() > 1 && is_wrapper(&self.frames[0].function) {
                self.frames.remove(0);
            }
            self.stack = None;
        }
        if let Some((process, tid)) = home.filter(|_| seen.name != self.seen.name || was_wrapper) {
            // asyncio's own names say nothing, and would make each task a kind of its own.
            let name = match &seen.name {
                Some(Name::Given(name)) if !name.is_empty() => name,
                _ => &self.frames[0].function.name,
            };
            let mut track = self.chain.track.borrow_mut();
            match &*track {
                Some(track) => output.names.push((track.clone(), name.clone())),
                None => (*track, self.unborn_ns) = (Some(Track::task(process, tid, name)), Some(previous_ns)),
            }
        }
        self.seen = seen;
    }

    /// For those that it awaits.
    pub fn stack(&self) -> Option<Stack> {
        self.stack.clone().or_else(|| Stack::extend(self.chain.above(), self.frames.iter().cloned()))
    }

    pub fn regions(&self) -> &[Rc<str>] {
        self.regions.names()
    }

    /// Tells whether its stack is a new one.
    pub fn stand_under(&mut self, above: Option<Stack>, awaiters_track: Option<Rc<Track>>) -> bool {
        if above.is_some() && !is_same(above.as_ref(), self.chain.above().as_ref()) {
            (*self.chain.above.borrow_mut(), self.stack) = (above, None);
        }
        if self.is_job() && awaiters_track.is_some() {
            self.chain.track.replace(awaiters_track);
        }
        let is_new = self.stack.is_none();
        self.stack = self.stack();
        is_new
    }

    pub fn is_job(&self) -> bool {
        self.seen.event_loop.is_none()
    }

    /// Tells whether they were other ones.
    pub fn show_regions(&mut self, names: &[Rc<str>], time_ns: u64, output: &mut Output) -> bool {
        let time_ns = self.unborn_ns.take().unwrap_or(time_ns);
        self.chain
            .track()
            .filter(|_| !self.is_job())
            .is_some_and(|track| self.regions.change(&track, names, time_ns, output))
    }

    /// Ends its wait and begins the next, if that is another. A task that only waits for others has no time of its own.
    pub fn wait(&mut self, loop_runs: bool, time_ns: u64, look_ns: u64, output: &mut Output) {
        let reason = match self.seen.activity {
            Activity::Awaiting if loop_runs && self.busy_awaited == 0 => Some(state::AWAIT),
            Activity::Ready if loop_runs => Some(state::READY),
            _ => None,
        };
        let stack =
            reason.map(|reason| Stack::with_state(Some(Stack::with_state(self.stack(), state::OFF_CPU)), reason));
        if !is_same(stack.as_ref(), self.wait.as_ref().map(|(stack, _)| stack)) {
            self.book(time_ns, look_ns, output);
            let since_ns = self.wait.as_ref().map_or(time_ns, |&(_, booked_ns)| booked_ns);
            self.wait = stack.map(|stack| (stack, since_ns));
        }
    }

    /// `look_ns` is the time between two looks.
    pub fn book(&mut self, time_ns: u64, look_ns: u64, output: &mut Output) {
        let Some(((stack, since_ns), track)) = self.wait.as_mut().zip(self.chain.track()) else { return };
        if time_ns > *since_ns {
            let value = time_ns - std::mem::replace(since_ns, time_ns);
            let sample = Sample::new(Metric::Time, value, time_ns, track, stack.clone());
            let count = value.div_ceil(look_ns).try_into().unwrap_or(u32::MAX);
            output.samples.push(Sample { count, activity: profile::Activity::OffCpu, ..sample });
        }
    }
}
