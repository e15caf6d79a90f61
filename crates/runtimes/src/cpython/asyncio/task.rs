//! One task: what it is doing, and the chain of its suspended coroutines.

use walk::Memory;
use walk::cpython::{Step, suspended_frame};

use super::links::LOOP;
use super::objects::{Kind, Objects};

const MAX_DEPTH: usize = 4096;
/// From 3.14, the low bits of a value on a frame's stack say how it is held. Both together mark a plain integer.
const TAGS: u64 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Unstarted,
    /// The samples of its thread say where.
    Running,
    Awaiting,
    /// What it awaited has come, and it waits for its turn.
    Ready,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    /// asyncio's own `Task-7`.
    Numbered(u64),
    Given(String),
}

/// `offset` counts bytes into the bytecode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub code: u64,
    pub offset: i32,
}

/// Objects are named by their addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// A job that a pool's thread runs for some task has neither of these two.
    pub event_loop: Option<u64>,
    pub name: Option<Name>,
    pub activity: Activity,
    /// Its outermost frame, which is on a thread's stack while it runs. 0 if its coroutine is compiled.
    pub root: u64,
    /// Outermost first. While it runs, there is only that one.
    pub frames: Vec<Position>,
    /// A future or another task.
    pub awaits: Option<u64>,
    /// The task itself, and the futures that its end leads to.
    pub settles: Vec<u64>,
    /// It was given to `run_until_complete`, so its thread waits for it.
    pub stops_loop: bool,
}

enum Coroutine {
    Created(u64),
    Suspended(u64),
    Executing(u64),
    Finished,
}

impl<M: Memory> Objects<'_, M> {
    /// The inner `None` is a task that has ended, or an object that is no task any more.
    pub fn task(&self, address: u64) -> Option<Option<Task>> {
        let Kind::Task(offset) = self.kind(address) else { return Some(None) };
        let [waiter, coroutine, name] = self.memory.value::<[u64; 3]>(address.wrapping_add(offset))?;
        if coroutine == 0 {
            return Some(None);
        }
        let is_awaiting =
            waiter != 0 && (!matches!(self.kind(waiter), Kind::Future | Kind::Task(_)) || self.is_pending(waiter));
        let waiting = if is_awaiting { Activity::Awaiting } else { Activity::Ready };
        let only = |frame| Some(vec![Position { offset: -1, ..self.position(frame)? }]);
        let (activity, root, frames) = match self.kind(coroutine) {
            Kind::Coroutine => match self.coroutine(coroutine)? {
                Coroutine::Created(frame) => (Activity::Unstarted, frame, only(frame)?),
                Coroutine::Executing(frame) => (Activity::Running, frame, only(frame)?),
                Coroutine::Suspended(frame) => (waiting, frame, self.chain(frame)?),
                Coroutine::Finished => return Some(None),
            },
            _ if is_awaiting => (waiting, 0, Vec::new()),
            // Nothing tells whether a compiled coroutine runs or has ended.
            _ => (Activity::Unstarted, 0, Vec::new()),
        };
        let links = self.links_from(vec![address]);
        Some(Some(Task {
            event_loop: Some(self.field(address, LOOP)?),
            name: Some(self.name(name)?),
            activity,
            root,
            frames,
            awaits: (activity == Activity::Awaiting).then_some(waiter),
            settles: links.futures,
            stops_loop: links.stops_loop,
        }))
    }

    /// From 3.12 a task keeps only its number until someone asks for its name.
    fn name(&self, name: u64) -> Option<Name> {
        if self.kind(name) == Kind::Int {
            return Some(Name::Numbered(u64::from(self.field(name, 1)? as u32)));
        }
        let text = self.string(name).unwrap_or_default();
        let number = text.strip_prefix("Task-").and_then(|digits| digits.parse().ok());
        Some(number.map_or(Name::Given(text), Name::Numbered))
    }

    fn coroutine(&self, coroutine: u64) -> Option<Coroutine> {
        let (layout, frames) = (&self.asyncio.layout, &self.asyncio.runtime.layout);
        let (frame, state) = if self.since(11) {
            (coroutine.wrapping_add(layout.coroutine_frame.into()), self.byte(coroutine, layout.coroutine_state)?)
        } else {
            let frame = self.field(coroutine, 0)?;
            if frame == 0 {
                return Some(Coroutine::Finished);
            }
            if !self.since(10) {
                let has_started = self.word(frame, frames.frame_instruction)? as i32 >= 0;
                return Some(match self.word(frame, layout.frame_stack_top)? {
                    0 => Coroutine::Executing(frame),
                    _ if has_started => Coroutine::Suspended(frame),
                    _ => Coroutine::Created(frame),
                });
            }
            (frame, self.byte(frame, layout.frame_state)?)
        };
        Some(match (state as i8).cmp(&(layout.state_executing as i8)) {
            _ if state == layout.state_created => Coroutine::Created(frame),
            std::cmp::Ordering::Less => Coroutine::Suspended(frame),
            std::cmp::Ordering::Equal => Coroutine::Executing(frame),
            std::cmp::Ordering::Greater => Coroutine::Finished,
        })
    }

    fn position(&self, frame: u64) -> Option<Position> {
        match suspended_frame(self.memory, &self.asyncio.runtime, frame)? {
            Step::Frame { code, position, .. } => Some(Position { code, offset: position }),
            Step::Anchor(_) => None,
        }
    }

    fn chain(&self, mut frame: u64) -> Option<Vec<Position>> {
        let mut frames = Vec::new();
        while frames.len() < MAX_DEPTH {
            frames.push(self.position(frame)?);
            match self.awaited_by(frame).map(|coroutine| self.coroutine(coroutine)) {
                Some(Some(Coroutine::Suspended(next))) => frame = next,
                // The task has woken while it was being read.
                Some(Some(Coroutine::Executing(_))) => return None,
                _ => break,
            }
        }
        Some(frames)
    }

    /// The coroutine or generator that a suspended frame awaits. It is the last object on the frame's stack.
    fn awaited_by(&self, frame: u64) -> Option<u64> {
        let top = self.asyncio.layout.stack_top(self.memory, &self.asyncio.runtime.layout, frame)?;
        let value = |depth: u64| self.memory.word(top.wrapping_sub(8 * depth));
        let last = value(1)?;
        let is_object = last > TAGS && last & TAGS != TAGS;
        let mut awaited = if is_object || !self.since(15) { last } else { value(2)? } & !TAGS;
        // `anext(generator, default)` has two.
        for _ in 0..2 {
            if self.kind(awaited) == Kind::Wrapper {
                awaited = self.field(awaited, 0)?;
            }
        }
        (self.kind(awaited) == Kind::Coroutine).then_some(awaited)
    }
}
