//! What the recorder is told of tasks: only what has changed.

use std::ops::Range;

use runtimes::asyncio::{Name, Position, Task};
use runtimes::raw::Code;
use rustc_hash::FxHashMap;
use walk::Memory;
use walk::cpython::{CodeObject, Runtime};

use crate::collect::{Context, Image};

/// One look at the tasks of a process.
#[derive(Default)]
pub struct TaskNews {
    pub time_ns: u64,
    /// The time of the look before.
    pub previous_ns: u64,
    pub loops: Vec<RunningLoop>,
    pub changes: Vec<TaskChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunningLoop {
    pub address: u64,
    pub tid: u32,
    /// How many callbacks and steps of tasks it has begun.
    pub turns: u64,
}

pub struct TaskChange {
    pub id: u64,
    /// Halfway between the looks that saw it before and after.
    pub since_ns: u64,
    /// Nothing once it has ended. Its code objects are named by their keys.
    pub task: Option<Task>,
}

/// A place where a task may be.
pub struct Followed {
    pub checked_ns: u64,
    /// The last update has found another task there.
    pub is_new: bool,
    /// With its id.
    told: Option<(u64, Task)>,
}

impl Followed {
    pub fn new(checked_ns: u64) -> Self {
        Self { checked_ns, is_new: false, told: None }
    }
}

/// Gathers the changes of one round.
pub struct Teller<'a> {
    pub changes: Vec<TaskChange>,
    context: &'a mut Context,
    image: &'a mut Image,
    runtime: &'a Runtime,
    loops: &'a [RunningLoop],
    last_id: &'a mut u64,
    /// From the earliest time at which a change can have happened, to now.
    span_ns: Range<u64>,
    /// By the address of the code object.
    keys: FxHashMap<u64, u64>,
}

impl<'a> Teller<'a> {
    pub fn new(
        context: &'a mut Context,
        image: &'a mut Image,
        runtime: &'a Runtime,
        loops: &'a [RunningLoop],
        last_id: &'a mut u64,
        span_ns: Range<u64>,
    ) -> Self {
        Self { changes: Vec::new(), context, image, runtime, loops, last_id, span_ns, keys: FxHashMap::default() }
    }

    pub fn now_ns(&self) -> u64 {
        self.span_ns.end
    }

    /// Tells whether anything has changed.
    pub fn update(&mut self, followed: &mut Followed, found: Option<Task>, memory: &impl Memory) -> bool {
        let since_ns = followed.checked_ns.max(self.span_ns.start).midpoint(self.now_ns());
        let goes_on = followed.told.as_ref().zip(found.as_ref()).is_some_and(|((_, old), new)| is_same(old, new));
        // A task's track names the thread of its loop, so it is first told of while that runs.
        let runs = |task: &Task| task.event_loop.is_none_or(|its| self.loops.iter().any(|one| one.address == its));
        let found = found.filter(|task| goes_on || runs(task));
        if followed.told.as_ref().map(|(_, task)| task) == found.as_ref() {
            followed.checked_ns = self.now_ns();
            return false;
        }
        let Some(described) = found.as_ref().map_or(Some(None), |task| self.describe(task, memory).map(Some)) else {
            return true;
        };
        let old_id = followed.told.take().map(|(id, _)| id);
        self.changes.extend(old_id.filter(|_| !goes_on).map(|id| TaskChange { id, since_ns, task: None }));
        if let Some(task) = found {
            let id = old_id.filter(|_| goes_on).unwrap_or_else(|| {
                *self.last_id += 1;
                *self.last_id
            });
            self.changes.push(TaskChange { id, since_ns, task: described });
            (followed.told, followed.is_new) = (Some((id, task)), !goes_on);
        }
        followed.checked_ns = self.now_ns();
        true
    }

    /// The task with keys for its code objects, of which it sends those that the recorder lacks.
    fn describe(&mut self, task: &Task, memory: &impl Memory) -> Option<Task> {
        let with_key = |frame: &Position| Some(Position { code: self.key(frame.code, memory)?, ..*frame });
        Some(Task { frames: task.frames.iter().map(with_key).collect::<Option<_>>()?, ..task.clone() })
    }

    fn key(&mut self, address: u64, memory: &impl Memory) -> Option<u64> {
        if let Some(&key) = self.keys.get(&address) {
            return Some(key);
        }
        let layout = &self.runtime.layout;
        let key = CodeObject::key(memory, layout, address)?;
        if !self.image.described_code.contains(&key) {
            self.image.describe(self.context, Code::read(memory, key, &CodeObject::read(memory, layout, address)?)?);
        }
        self.keys.insert(address, key);
        Some(key)
    }
}

/// A new task often has all the addresses of the one that has just ended, but not its name.
fn is_same(old: &Task, new: &Task) -> bool {
    let identity =
        |task: &Task| (task.root, task.frames.first().map(|frame| frame.code), task.settles.first().copied());
    let was_renamed = matches!((&old.name, &new.name), (Some(Name::Numbered(_)), Some(Name::Given(_))));
    identity(old) == identity(new) && (old.name == new.name || was_renamed)
}
