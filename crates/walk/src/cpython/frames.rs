//! Walking one thread's Python frames, from the innermost out.
//!
//! A signal can arrive while a frame is half built; 3.11 and 3.12 publish such frames. So every pointer is checked,
//! and a chain that does not hold together fails as a whole.

use super::{Fields, Layout, Runtime};
use crate::Memory;

const OWNED_BY_GENERATOR: u8 = 1;
/// From this owner on, a frame is an entry frame: a local variable of the eval function.
const OWNED_BY_C_STACK: u8 = 3;
const POINTER_TAGS: u64 = 3;
const CODE_UNIT: i64 = 2;
/// A root `cframe` lies inside its thread state, which is smaller than this.
const THREAD_STATE_BYTES: u64 = 512;
/// On 3.10 anchors serve only to restart a failed native walk, and that mostly fails near the leaf.
const RESTART_ANCHORS: usize = 8;
const MAX_FRAMES: u32 = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// `position` counts bytes into the bytecode.
    Frame { address: u64, code: u64, position: i32 },
    /// An address in the native frame that runs the frames since the previous anchor. On 3.10 they come first instead.
    Anchor(u64),
}

/// Walks the frames of a thread state. It stops, and fails, when `visit` does.
pub fn walk(
    memory: &impl Memory,
    runtime: &Runtime,
    state: u64,
    mut visit: impl FnMut(Step) -> Option<()>,
) -> Option<()> {
    let walker = Walker { memory, runtime, layout: &runtime.layout, state: Fields(memory, state) };
    if runtime.layout.version.at_least(3, 11) { walker.inline_frames(&mut visit) } else { walker.objects(&mut visit) }
}

/// The frame of a coroutine or a generator, which is on no thread's stack.
pub fn suspended_frame(memory: &impl Memory, runtime: &Runtime, address: u64) -> Option<Step> {
    let walker = Walker { memory, runtime, layout: &runtime.layout, state: Fields(memory, 0) };
    match runtime.layout.version.at_least(3, 11) {
        true => walker.started_frame(&Fields(memory, address), OWNED_BY_GENERATOR)?,
        false => walker.object(&Fields(memory, address)),
    }
}

pub(super) fn is_running(memory: &impl Memory, layout: &Layout, state: u64) -> bool {
    let state = Fields(memory, state);
    if layout.thread_frame == 0 {
        // The frame in a new `cframe` may not be filled in yet, but the `cframe` shows that code is running. Only a
        // program that was compiled as a whole has frames in the root one.
        let has_frame = |cframe| Fields(memory, cframe).word(layout.cframe_frame).is_some_and(|frame| frame != 0);
        let cframe = state.word(layout.thread_cframe).filter(|&cframe| cframe != 0);
        return cframe.is_some_and(|cframe| !is_root(state.1, cframe) || has_frame(cframe));
    }
    state.word(layout.thread_frame).is_some_and(|frame| frame != 0 && Some(frame) != base_frame(&state, layout))
}

fn is_root(state: u64, cframe: u64) -> bool {
    cframe == 0 || cframe.wrapping_sub(state) < THREAD_STATE_BYTES
}

fn base_frame(state: &Fields<impl Memory>, layout: &Layout) -> Option<u64> {
    if layout.thread_base_frame == 0 { Some(0) } else { state.word(layout.thread_base_frame) }
}

struct Walker<'a, M> {
    memory: &'a M,
    runtime: &'a Runtime,
    layout: &'a Layout,
    state: Fields<'a, M>,
}

impl<M: Memory> Walker<'_, M> {
    /// Up to 3.10, each frame is an object and has a native frame of its own.
    fn objects(&self, visit: &mut impl FnMut(Step) -> Option<()>) -> Option<()> {
        let layout = self.layout;
        if layout.thread_cframe != 0 {
            let outer =
                |&cframe: &u64| Fields(self.memory, cframe).word(layout.cframe_previous).filter(|&next| next > cframe);
            let cframes = core::iter::successors(self.state.word(layout.thread_cframe), outer);
            let on_stack = cframes.take_while(|&cframe| !is_root(self.state.1, cframe));
            on_stack.take(RESTART_ANCHORS).try_for_each(|cframe| visit(Step::Anchor(cframe)))?;
        }
        let mut guard = LoopGuard::default();
        let mut address = self.state.word(layout.thread_frame)?;
        while address != 0 {
            guard.pass(address)?;
            let frame = Fields(self.memory, address);
            visit(self.object(&frame)?)?;
            address = frame.word(layout.frame_previous)?;
        }
        Some(())
    }

    #[inline(always)]
    fn object(&self, frame: &Fields<M>) -> Option<Step> {
        let unit = if self.layout.version.at_least(3, 10) { CODE_UNIT as i32 } else { 1 };
        let position = frame.int(self.layout.frame_instruction)?.checked_mul(unit)?;
        Some(Step::Frame { address: frame.1, code: self.code_of(frame)?, position })
    }

    /// From 3.11, one native frame runs a whole run of frames.
    fn inline_frames(&self, visit: &mut impl FnMut(Step) -> Option<()>) -> Option<()> {
        let layout = self.layout;
        let uses_cframes = layout.thread_frame == 0;
        let mut cframe = if uses_cframes { self.state.word(layout.thread_cframe)? } else { 0 };
        let mut address = match uses_cframes {
            true => Fields(self.memory, cframe).word(layout.cframe_frame)?,
            false => self.state.word(layout.thread_frame)?,
        };
        let end = base_frame(&self.state, layout)?;
        let mut guard = LoopGuard::default();
        // Frames can be linked in without an eval frame, as by `throw`, but only compiled code's outside all of them.
        let (mut anchored, mut root) = (false, 0);
        while address != end && address != 0 {
            guard.pass(address)?;
            let frame = Fields(self.memory, address);
            let owner = frame.byte(layout.frame_owner)?;
            let is_shim = layout.frame_is_entry == 0 && owner >= OWNED_BY_C_STACK;
            if !is_shim && let Some(step) = self.started_frame(&frame, owner)? {
                visit(step)?;
            }
            anchored = is_shim || (layout.frame_is_entry != 0 && frame.byte(layout.frame_is_entry)? != 0);
            let previous = frame.word(layout.frame_previous)?;
            if anchored && is_shim {
                visit(Step::Anchor(address))?;
            } else if anchored {
                anchored = self.leave_cframe(&mut cframe, previous, visit)?;
            }
            (root, address) = (address, previous);
        }
        (anchored || self.is_compiled(&Fields(self.memory, root))?).then_some(())
    }

    /// Nuitka's frames claim to belong to a generator or a frame object. A real generator's code has a prologue.
    #[cold]
    fn is_compiled(&self, frame: &Fields<M>) -> Option<bool> {
        let has_object =
            frame.1 != 0 && (OWNED_BY_GENERATOR..OWNED_BY_C_STACK).contains(&frame.byte(self.layout.frame_owner)?);
        Some(has_object && Fields(self.memory, self.code_of(frame)?).int(self.layout.code_first_traceable)? == 0)
    }

    /// On 3.11 an entry frame ends the run of the innermost `cframe`, if the next `cframe` goes on from there.
    fn leave_cframe(&self, cframe: &mut u64, next: u64, visit: &mut impl FnMut(Step) -> Option<()>) -> Option<bool> {
        let outer = Fields(self.memory, *cframe).word(self.layout.cframe_previous)?;
        let goes_on = Fields(self.memory, outer).word(self.layout.cframe_frame)? == next;
        if goes_on {
            visit(Step::Anchor(core::mem::replace(cframe, outer)))?;
        }
        Some(goes_on)
    }

    /// The inner `None` is a frame that has not reached its first traceable instruction, and that Python hides too.
    #[inline(always)]
    fn started_frame(&self, frame: &Fields<M>, owner: u8) -> Option<Option<Step>> {
        let layout = self.layout;
        let code = Fields(self.memory, self.code_of(frame)?);
        let bytecode = match layout.frame_bytecode_copy {
            0 => code.address(layout.code_bytecode),
            index => {
                let copies = code.word(layout.code_bytecode_copies)?;
                self.memory.word(copies.wrapping_add(8 + 8 * u64::from(frame.int(index)? as u32)))?
            }
        };
        let position = frame.word(layout.frame_instruction)?.wrapping_sub(bytecode) as i64;
        let len = (code.word(layout.object_size)? as i64).checked_mul(CODE_UNIT)?;
        if !(-CODE_UNIT..=len).contains(&position) {
            return None;
        }
        let started = position >= i64::from(code.int(layout.code_first_traceable)?) * CODE_UNIT;
        let step = Step::Frame { address: frame.1, code: code.1, position: position as i32 };
        Some((started || owner == OWNED_BY_GENERATOR).then_some(step))
    }

    #[inline(always)]
    fn code_of(&self, frame: &Fields<M>) -> Option<u64> {
        let code = frame.word(self.layout.frame_code)? & !POINTER_TAGS;
        (Fields(self.memory, code).word(self.layout.object_type)? == self.runtime.code_type).then_some(code)
    }
}

/// Notices a cycle soon after entering it, by Brent's method.
#[derive(Default)]
struct LoopGuard {
    steps: u32,
    landmark: u64,
}

impl LoopGuard {
    fn pass(&mut self, address: u64) -> Option<()> {
        self.steps += 1;
        let is_new = address != self.landmark && self.steps <= MAX_FRAMES;
        if self.steps.is_power_of_two() {
            self.landmark = address;
        }
        is_new.then_some(())
    }
}
