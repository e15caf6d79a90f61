//! Walking one thread. The collector may move any object at any time, so each is checked before it is believed.

use super::heap::{self, ARRAY_ITEMS, ARRAY_LENGTH};
use super::{Runtime, entry};
use crate::Memory;
use crate::cpython::CodeObject;
use protocol::record::PythonEntry;

// What RPython fixes for every build.
const THREAD_READY: u32 = 42;
const NEXT_THREAD: u64 = 24;
const INTERPRETED: u64 = 1;
const COMPILED: u64 = 3;
/// In the stand-in for a frame: the variables of the compiled code, and the frame once something has asked for it.
const HOLE_OWNER: u64 = 8;
const FORCED_FRAME: u64 = 16;

const MAX_THREADS: u64 = 1 << 16;
const MAX_ROOTS: u64 = 1 << 20;
/// How far the chain is followed in search of a frame that is held.
const MAX_DETOUR: usize = 64;
const MAX_VARIABLES: u64 = 128;
/// With fewer roots above its own, compiled code is the leaf or has called only a small helper.
const ROOTS_OF_A_LEAF: usize = 2;
/// Numbers outside it are not worth a fault.
const HEAP: core::ops::Range<u64> = 1 << 32..1 << 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// With the id of its code, which is never reused.
    InterpretedCall(u64),
    /// With the stack pointer of its native frame.
    CompiledCall(u64),
    /// `kind` is one of the frames in [`entry`].
    Frame { kind: u32, code_id: u64, code: u64, position: i32 },
}

impl From<Step> for PythonEntry {
    fn from(step: Step) -> Self {
        match step {
            Step::InterpretedCall(code) => Self { code, kind: entry::INTERPRETED_CALL, ..Self::default() },
            Step::CompiledCall(address) => Self { address, kind: entry::COMPILED_CALL, ..Self::default() },
            Step::Frame { kind, code_id, position, .. } => Self { code: code_id, address: 0, position, kind },
        }
    }
}

impl Runtime {
    /// The `pthread_t` of each thread that has run Python.
    pub fn threads<'a>(&'a self, memory: &'a impl Memory) -> impl Iterator<Item = u64> + 'a {
        self.states(memory).filter_map(|state| memory.word(state.wrapping_add(self.layout.thread_ident)))
    }

    /// The `pthread_t` that was the last to take the GIL.
    pub fn gil_holder(&self, memory: &impl Memory) -> Option<u64> {
        memory.word(self.start.wrapping_add(self.layout.root_owner))
    }

    fn states<'a>(&self, memory: &'a impl Memory) -> impl Iterator<Item = u64> + 'a {
        let head = self.start.wrapping_add(self.layout.thread_list);
        let next = move |&state: &u64| memory.word(state.wrapping_add(NEXT_THREAD)).filter(|&next| next != head);
        core::iter::successors(next(&head), next).take(MAX_THREADS as usize)
    }
}

/// A thread's own state in the interpreter.
pub struct Thread<'a, M> {
    memory: &'a M,
    runtime: &'a Runtime,
    /// Its `pthread_t`.
    ident: u64,
    pub address: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    Frame(u64),
    /// Compiled code has not built the next frame, or not linked it. This object stands in for it.
    Hole(u64),
    End,
}

impl<'a, M: Memory> Thread<'a, M> {
    /// Nothing if the thread has never run Python. `last_address` is tried first.
    pub fn find(memory: &'a M, runtime: &'a Runtime, ident: u64, last_address: u64) -> Option<Self> {
        let is_it = |&state: &u64| {
            memory.word(state).is_some_and(|ready| ready as u32 == THREAD_READY)
                && memory.word(state.wrapping_add(runtime.layout.thread_ident)) == Some(ident)
        };
        let listed = || runtime.states(memory).find(is_it);
        Some(last_address).filter(is_it).or_else(listed).map(|address| Self { memory, runtime, ident, address })
    }

    /// Innermost first, until `visit` declines. Fails if the list could not be followed to its end.
    pub fn calls(&self, mut visit: impl FnMut(Step) -> Option<()>) -> Option<()> {
        let mut call = self.field(self.address, self.runtime.layout.thread_calls)?;
        while call != 0 {
            let [next, value, kind]: [u64; 3] = self.memory.value(call)?;
            visit(match kind {
                INTERPRETED => Step::InterpretedCall(value),
                COMPILED => Step::CompiledCall(value),
                _ => return None,
            })?;
            call = next;
        }
        Some(())
    }

    /// The frames that can be found, innermost first, until `visit` declines.
    ///
    /// The chain from the top frame is exact, but ends at the first hole. The collector's roots lead past it.
    pub fn frames(&self, mut visit: impl FnMut(Step) -> Option<()>) -> Option<()> {
        let layout = &self.runtime.layout;
        let mut report = |frame, kind| self.describe(frame, kind).map_or(Some(()), &mut visit);
        let context = self.object(self.address, layout.thread_context);
        let mut chain = context.map_or(Link::Hole(0), |context| self.link(context, layout.context_top_frame));
        let (mut previous, mut owner) = (0, self.owner_of_hole(chain));
        for (depth, root) in self.roots().enumerate() {
            if owner.take_if(|&mut owner| owner == root).is_some() && depth >= ROOTS_OF_A_LEAF {
                chain = self.follow(chain, 0, &mut report)?;
                self.frames_in(root, &mut report)?;
            }
            let Some(held) = self.frame_at(root).filter(|&held| held != previous) else { continue };
            previous = held;
            if !self.is_running(chain, held) {
                report(held, entry::LOOSE_FRAME)?;
                continue;
            }
            self.follow(chain, held, &mut report)?;
            report(held, entry::HELD_FRAME)?;
            chain = self.link(held, layout.frame_back);
        }
        self.follow(chain, 0, &mut report).map(drop)
    }

    /// The parts of the code object that a [`Step::Frame`] has just named.
    pub fn code(&self, code: u64) -> Option<CodeObject> {
        self.runtime.code(self.memory, code)
    }

    /// Reports the frames of the chain that come before `stop`.
    fn follow(&self, mut chain: Link, stop: u64, report: &mut impl FnMut(u64, u32) -> Option<()>) -> Option<Link> {
        for _ in 0..MAX_ROOTS {
            match chain {
                Link::Frame(frame) if frame != stop => {
                    report(frame, entry::CHAINED_FRAME)?;
                    chain = self.link(frame, self.runtime.layout.frame_back);
                }
                _ => break,
            }
        }
        Some(chain)
    }

    /// Whether the chain comes to a frame, or to a hole behind which it may lie. A frame that was called from this side
    /// of the hole does not.
    fn is_running(&self, chain: Link, frame: u64) -> bool {
        match (self.end_of(chain, frame), self.link(frame, self.runtime.layout.frame_back)) {
            (Link::Frame(_), _) => true,
            (Link::End, _) => false,
            (hole, Link::Frame(caller)) => self.end_of(chain, caller) == hole,
            (hole, caller) => hole != caller || hole == Link::Hole(0),
        }
    }

    /// The frame `wanted`, or the hole behind which it may lie, if the chain comes to either soon.
    fn end_of(&self, mut chain: Link, wanted: u64) -> Link {
        for _ in 0..MAX_DETOUR {
            match chain {
                Link::Frame(frame) if frame != wanted => chain = self.link(frame, self.runtime.layout.frame_back),
                end => return end,
            }
        }
        Link::End
    }

    /// The object with the variables of the compiled code that has left the first hole.
    fn owner_of_hole(&self, chain: Link) -> Option<u64> {
        let Link::Hole(stand_in) = self.end_of(chain, 0) else { return None };
        self.field(stand_in, HOLE_OWNER)
    }

    /// A frame that compiled code has passed to another trace may be held nowhere but among its variables. Dead ones
    /// are among those too, so two frames of the same function are both left out.
    fn frames_in(&self, variables: u64, report: &mut impl FnMut(u64, u32) -> Option<()>) -> Option<()> {
        let words = (1..MAX_VARIABLES).map_while(|index| self.field(variables, 8 * index));
        let frames = words.filter(|word| HEAP.contains(word) && word % 8 == 0).filter_map(|word| self.frame_at(word));
        let mut by_code = [(0, None); 8];
        for frame in frames {
            let Some(code) = self.object(frame, self.runtime.layout.frame_code) else { continue };
            match by_code.iter_mut().find(|(known, _)| [0, code].contains(known)) {
                Some(slot @ (0, _)) => *slot = (code, Some(frame)),
                Some((_, only)) => *only = only.filter(|&only| only == frame),
                None => {}
            }
        }
        by_code.iter().filter_map(|&(_, frame)| frame).try_for_each(|frame| report(frame, entry::LOOSE_FRAME))
    }

    fn describe(&self, frame: u64, kind: u32) -> Option<Step> {
        let layout = &self.runtime.layout;
        let code = self.object(frame, layout.frame_code)?;
        let position = self.field(frame, layout.frame_position)? as i32;
        Some(Step::Frame { kind, code_id: self.field(code, layout.code_id)?, code, position })
    }

    fn link(&self, object: u64, offset: u64) -> Link {
        match self.field(object, offset) {
            Some(0) => Link::End,
            Some(target) => {
                let forced = || self.frame_at(self.field(self.moved(target)?.0, FORCED_FRAME)?);
                self.frame_at(target)
                    .or_else(forced)
                    .map_or_else(|| Link::Hole(self.moved(target).map_or(0, |(new, _)| new)), Link::Frame)
            }
            None => Link::Hole(0),
        }
    }

    /// The live slots of this thread's root stack, from its top.
    fn roots(&self) -> impl Iterator<Item = u64> {
        let (base, top) = self.root_stack().unwrap_or_default();
        let count = Some(top.saturating_sub(base) / 8).filter(|&count| count <= MAX_ROOTS).unwrap_or(0);
        let slots = (0..count).rev().map_while(move |index| self.memory.word(base + 8 * index));
        let mut stale = 0u64;
        slots.filter(move |&slot| {
            let is_live = stale & 1 == 0;
            // An odd slot is a mask of the stale ones below it, which the collector negates once it has seen it.
            if is_live && slot & 1 == 1 {
                stale = (slot as i64).unsigned_abs();
            }
            stale >>= 1;
            is_live && slot & 7 == 0
        })
    }

    fn root_stack(&self) -> Option<(u64, u64)> {
        let Runtime { layout, start } = self.runtime;
        // The owner is 0 until the program has a second thread.
        if [0, self.ident].contains(&self.field(*start, layout.root_owner)?) {
            return self.field(*start, layout.root_base).zip(self.field(*start, layout.root_top));
        }
        let items = self.object(self.object(*start, layout.root_others)?, layout.dict_items)?;
        let indices = 0..self.field(items, ARRAY_LENGTH)?.min(MAX_THREADS);
        let places = indices.map(|index| items.wrapping_add(index.wrapping_mul(layout.item_size) + ARRAY_ITEMS));
        let mut own = places.filter(|&item| self.field(item, layout.item_key) == Some(self.ident));
        own.find_map(|item| {
            let saved = self.object(item, layout.item_value)?;
            self.field(saved, layout.saved_base).zip(self.field(saved, layout.saved_top)).filter(|&(base, _)| base != 0)
        })
    }

    fn frame_at(&self, address: u64) -> Option<u64> {
        let (address, header) = self.moved(address)?;
        (u64::from(header as u32) == self.runtime.layout.frame_type).then_some(address)
    }

    fn object(&self, holder: u64, offset: u64) -> Option<u64> {
        heap::object(self.memory, holder, offset)
    }

    fn moved(&self, address: u64) -> Option<(u64, u64)> {
        heap::moved(self.memory, address)
    }

    fn field(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.word(object.wrapping_add(offset))
    }
}
