//! A thread's stack, divided into what runs the event loop, the loop's own frames, and what the loop runs.

use std::rc::Rc;

use profile::{FrameFlags, Layer};
use protocol::record::PythonEntry;
use runtimes::raw::{RawStack, Walk};
use runtimes::{Frame, Function, RcMap};

use super::graph::Chain;
use crate::interner::{Sample, Stack};

/// The files of the calls that lead from a program to its loop.
const LAUNCHERS: [&str; 4] = ["/asyncio/runners.py", "/asyncio/base_events.py", "/asyncio/events.py", UVLOOP_RUN];
const UVLOOP_RUN: &str = "/uvloop/__init__.py";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// asyncio's `run_forever`.
    Loop,
    /// asyncio's call of one callback or of one step of a task.
    Handle,
    Launcher,
    Uvloop,
    /// Where a pool's thread waits for its next job.
    Queue,
    Python,
    Compiled,
    Other,
}

#[derive(Default)]
pub struct Roles(RcMap<Function, Role>);

pub struct Sighting {
    pub tid: u32,
    pub time_ns: u64,
    pub is_blocked: bool,
    /// Its Python frames were being changed.
    pub is_unreadable: bool,
    /// Those of the task that it runs.
    pub regions: Vec<Rc<str>>,
    /// What has called the loop, if the thread is inside one.
    pub base: Option<Stack>,
    /// The depth of the first frame that the loop has called, if any.
    pub callback: Option<usize>,
    /// Outermost first, each Python frame's address and code, and its depth in the stack.
    pub frames: Vec<(u64, u64, usize)>,
    pub owner: Option<Owner>,
    roles: Vec<Role>,
    stack: Stack,
}

/// The task whose time this is.
#[derive(Clone)]
pub struct Owner {
    pub chain: Rc<Chain>,
    /// The address of its first frame.
    pub root: u64,
    /// The depth of the first frame that is shown.
    pub depth: usize,
}

impl Sighting {
    pub fn new(
        known: &mut Roles,
        raw: &RawStack,
        entries: &[PythonEntry],
        stack: &Stack,
        is_blocked: bool,
        regions: Vec<Rc<str>>,
    ) -> Self {
        let path = stack.path();
        let function = |depth: usize| &path[depth].frame().function;
        let roles: Vec<_> =
            (0..path.len()).map(function).map(|it| known.0.get_or_insert_with(it, || role(it))).collect();
        let depths = (0..path.len()).filter(|&depth| has_entry(path[depth].frame()));
        let frames = entries.iter().filter(|entry| entry.kind == PythonEntry::FRAME).zip(depths);
        let frames = frames.map(|(entry, depth)| (entry.address, entry.code, depth)).collect();

        let first = |from: usize, wanted: &[Role]| (from..roles.len()).find(|&depth| wanted.contains(&roles[depth]));
        // Tasks call into uvloop too, but no thread runs one loop inside another.
        let entry = first(0, &[Role::Loop, Role::Uvloop]);
        let call = entry
            .and_then(|entry| if roles[entry] == Role::Loop { first(entry, &[Role::Handle]) } else { Some(entry) });
        let callback = call.and_then(|call| first(call + 1, &[Role::Python, Role::Launcher, Role::Compiled]));
        let caller = entry.and_then(|entry| roles[..entry].iter().rposition(|&role| role == Role::Python));
        let (base, stack) = (caller.map(|depth| path[depth].clone()), stack.clone());
        Self {
            tid: raw.tid,
            time_ns: raw.time_ns,
            is_blocked,
            is_unreadable: raw.walk == Walk::Unreadable,
            regions,
            base,
            callback,
            frames,
            owner: None,
            roles,
            stack,
        }
    }

    /// The depth of the first frame to show of the task whose outermost one is at `depth`.
    pub fn task_from(&self, depth: usize) -> usize {
        let is_wrapped = self.function_at(depth).is_some_and(|function| is_wrapper(function));
        (depth..self.roles.len()).find(|&below| !is_wrapped || self.roles[below] == Role::Python).unwrap_or(depth)
    }

    /// The depth of the function that a pool's thread runs for the frame at `depth`. Nothing while it waits for one.
    pub fn job_below(&self, depth: usize) -> Option<usize> {
        let python =
            (depth + 1..self.roles.len()).find(|&below| !matches!(self.roles[below], Role::Other | Role::Compiled));
        Some(python.unwrap_or(depth + 1)).filter(|&below| self.roles.get(below) != Some(&Role::Queue))
    }

    pub fn function_at(&self, depth: usize) -> Option<&Rc<Function>> {
        self.stack.path().get(depth).map(|stack| &stack.frame().function)
    }

    /// The sample as its owner's, if it was taken at this stack.
    pub fn copy(&self, sample: Sample) -> Option<Sample> {
        let Owner { chain, depth, .. } = self.owner.as_ref()?;
        let (path, last) = (sample.stack.path(), self.stack.frame());
        path.get(self.roles.len() - 1).filter(|stack| Rc::ptr_eq(stack.frame(), last))?;
        let own = path.get(*depth..)?.iter().map(|stack| stack.frame().clone());
        Some(Sample { track: chain.track()?, stack: Stack::extend(chain.above(), own)?, ..sample })
    }
}

pub fn is_same(one: Option<&Stack>, other: Option<&Stack>) -> bool {
    let frames = |stack: Option<&Stack>| {
        stack.into_iter().flat_map(Stack::frames_up).map(Rc::as_ptr).collect::<Vec<*const Frame>>()
    };
    frames(one) == frames(other)
}

/// Python that was translated to C has no frame in the interpreter. That of CPython's own JIT has.
fn has_entry(frame: &Frame) -> bool {
    let is_translated =
        frame.flags.contains(FrameFlags::COMPILED) && !frame.flags.contains(FrameFlags::APPROXIMATE_LINE);
    frame.function.layer == Layer::Python && !is_translated
}

/// `uvloop.run` puts a coroutine of its own around the program's.
pub fn is_wrapper(function: &Function) -> bool {
    function.file.as_ref().is_some_and(|file| file.path.ends_with(UVLOOP_RUN))
}

fn role(function: &Function) -> Role {
    if function.layer != Layer::Python {
        return match function.module.as_ref() {
            Some(module) if module.path.contains("/uvloop/") => Role::Uvloop,
            _ if function.layer.is_compiled_python() => Role::Compiled,
            _ => Role::Other,
        };
    }
    let path = function.file.as_ref().map_or("", |file| &file.path);
    match function.name.rsplit('.').next() {
        Some("run_forever") if path.ends_with("/asyncio/base_events.py") => Role::Loop,
        Some("_run") if path.ends_with("/asyncio/events.py") => Role::Handle,
        Some("get") if path.ends_with("/queue.py") => Role::Queue,
        _ if LAUNCHERS.iter().any(|ending| path.ends_with(ending)) => Role::Launcher,
        _ => Role::Python,
    }
}
