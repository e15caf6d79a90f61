//! The workers of Python's executors: the task in a worker's stack, and the wait in a caller's.

use std::rc::Rc;

use profile::{Activity, Layer, state};
use runtimes::Frame;
use runtimes::executors::{self, Executors};

use super::lineage::Lineage;
use crate::interner::Stack;

/// A thread's wait for results.
pub struct Wait {
    pub awaited: Executors,
    /// Its stack, down to the executor's function that the program has called.
    pub call: Stack,
}

impl Wait {
    pub fn of(stack: &Stack) -> Option<Self> {
        let (mut awaited, mut call) = (None, None);
        for stack in stack.ancestors().filter(|stack| stack.frame().function.layer.is_python()) {
            let function = &stack.frame().function;
            if !executors::is_plumbing(function) {
                return Some(Self { awaited: awaited?, call: call? });
            }
            if let Some(theirs) = executors::awaited_in(function) {
                // An outer function knows better which executor a future is from.
                awaited = Some(theirs);
            }
            call = Some(stack.clone());
        }
        // The executor's own threads wait in the same functions.
        None
    }
}

/// A worker's stack, without the frames that started the worker.
pub struct Task {
    /// Missing in a process that runs one function, which is nobody's but its own.
    pub executor: Option<Executors>,
    frames: Vec<Rc<Frame>>,
    /// It has none, and is asking for the next.
    is_fetching: bool,
}

impl Task {
    pub fn of(stack: &Stack) -> Option<Self> {
        (Lineage::of(stack) == Lineage::Serving).then_some(())?;
        let frames: Vec<_> = stack.path().into_iter().map(Stack::frame).collect();
        let function = |depth: usize| &*frames[depth].function;
        let mut python = (0..frames.len()).filter(|&depth| function(depth).layer.is_python());
        let start = python
            .rfind(|&it| executors::served_by(function(it)).is_some() || executors::starts_process(function(it)))?;
        let executor = executors::served_by(function(start));

        let python = || (start + 1..frames.len()).filter(|&depth| function(depth).layer.is_python());
        let is_fetching = executor.is_some()
            && match python().next().map(function) {
                Some(called) => executors::is_plumbing(called) && executors::bare_name(called) == "get",
                // The queue between threads is written in C.
                None => stack.frame().function.name == state::LOCK,
            };
        let own = python().find(|&depth| !is_fetching && !executors::is_plumbing(function(depth)));
        let from = own.and_then(|own| {
            let carrier = python().take_while(|&depth| depth < own).last().unwrap_or(start);
            (carrier + 1..=own).find(|&depth| function(depth).layer != Layer::Interpreter)
        });
        let frames = frames[from.unwrap_or(start)..].iter().copied().cloned().collect();
        Some(Self { executor, frames, is_fetching })
    }

    pub fn is_idle(&self, activity: Activity) -> bool {
        let wants_to_run = |frame: &Rc<Frame>| [state::PREEMPTED, state::GIL_WAIT].contains(&&*frame.function.name);
        self.is_fetching && activity == Activity::OffCpu && !self.frames.iter().any(wants_to_run)
    }

    /// Whether its loop has called any Python function but the queue's.
    pub fn has_begun(&self) -> bool {
        let is_loop = |frame: &Rc<Frame>| executors::served_by(&frame.function).is_some();
        !self.is_fetching && self.frames.iter().any(|frame| frame.function.layer.is_python() && !is_loop(frame))
    }

    pub fn under(self, caller: Option<Stack>) -> Option<Stack> {
        Stack::extend(caller, self.frames)
    }
}
