//! The offsets that reading asyncio's tasks needs. Only readers outside the process use them.
//!
//! `tests/runtimes/test_layouts.py` checks them against real headers, but for the one that no header has.

use super::{Fields, Layout};
use crate::Memory;

const PLAIN_HEADER: u16 = 16;

/// Byte offsets of fields. Those that a version lacks are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ObjectLayout {
    /// The size of every object's header.
    pub header: u16,
    pub tuple_items: u16,
    pub function_name: u16,
    pub function_closure: u16,
    /// How far in front of an instance its dictionary is.
    pub managed_dict: u16,

    /// The dictionary that holds the running loop.
    pub thread_dict: u16,
    /// How far in front of a thread's list of tasks its running loop is. Patch releases move the two together.
    pub loop_before_tasks: u16,

    /// The frame inside a coroutine or a generator, unless that is an object of its own.
    pub coroutine_frame: u16,
    pub coroutine_state: u16,
    pub frame_state: u16,
    pub state_created: u8,
    pub state_executing: u8,
    pub frame_locals: u16,
    pub frame_stack: u16,
    pub frame_stack_top: u16,

    /// How far from a task's end the future is that it awaits. Its coroutine and its name follow that.
    pub task_waiter_from_end: u16,
}

const V3_9: ObjectLayout = ObjectLayout {
    header: PLAIN_HEADER,
    tuple_items: 24,
    function_name: 64,
    function_closure: 48,
    managed_dict: 0,
    thread_dict: 152,
    loop_before_tasks: 0,
    coroutine_frame: 0,
    coroutine_state: 0,
    frame_state: 0,
    state_created: 0,
    state_executing: 0,
    frame_locals: 360,
    frame_stack: 0,
    frame_stack_top: 72,
    task_waiter_from_end: 40,
};

const V3_10: ObjectLayout = ObjectLayout {
    function_name: 32,
    function_closure: 72,
    frame_state: 108,
    state_created: 254,
    frame_locals: 352,
    frame_stack: 64,
    frame_stack_top: 80,
    ..V3_9
};

const V3_11: ObjectLayout = ObjectLayout {
    managed_dict: 24,
    thread_dict: 128,
    coroutine_frame: 80,
    coroutine_state: 75,
    frame_state: 0,
    frame_locals: 72,
    frame_stack: 0,
    frame_stack_top: 64,
    task_waiter_from_end: 48,
    ..V3_10
};

const V3_12: ObjectLayout = ObjectLayout { thread_dict: 112, coroutine_frame: 72, coroutine_state: 67, ..V3_11 };

const V3_13: ObjectLayout = ObjectLayout { thread_dict: 0, state_created: 253, task_waiter_from_end: 32, ..V3_12 };

const V3_14: ObjectLayout =
    ObjectLayout { tuple_items: 32, loop_before_tasks: 16, frame_locals: 80, task_waiter_from_end: 48, ..V3_13 };

const V3_15: ObjectLayout = ObjectLayout { loop_before_tasks: 24, state_created: 0, state_executing: 4, ..V3_14 };

/// From 3.9 on.
const TABLES: [ObjectLayout; 7] = [V3_9, V3_10, V3_11, V3_12, V3_13, V3_14, V3_15];

impl ObjectLayout {
    pub fn of(layout: &Layout) -> Option<Self> {
        let version = layout.version;
        let mut table = *TABLES.get(usize::from(version.0.checked_sub(309)?))?;
        let growth = layout.object_size.checked_sub(PLAIN_HEADER)?;
        let frame_fields =
            [&mut table.frame_state, &mut table.frame_locals, &mut table.frame_stack, &mut table.frame_stack_top];
        let object_fields = [
            &mut table.header,
            &mut table.tuple_items,
            &mut table.function_name,
            &mut table.function_closure,
            &mut table.coroutine_frame,
            &mut table.coroutine_state,
        ];
        let fields = object_fields.into_iter().chain(frame_fields.into_iter().filter(|_| !version.at_least(3, 11)));
        fields.filter(|offset| **offset != 0).for_each(|offset| *offset += growth);
        // From 3.13 on, only free threading makes the header larger.
        if growth > 0 && version.at_least(3, 13) {
            table.managed_dict = 8;
            table.task_waiter_from_end += if version.at_least(3, 14) { 8 } else { 0 };
        }
        Some(table)
    }

    /// The address after the last value on the stack of a suspended frame.
    pub fn stack_top(&self, memory: &impl Memory, layout: &Layout, frame: u64) -> Option<u64> {
        let frame = Fields(memory, frame);
        let counted_from =
            |start: u64| Some(start.wrapping_add(8 * u64::try_from(frame.int(self.frame_stack_top)?).ok()?));
        match layout.version.0 {
            310 => counted_from(frame.word(self.frame_stack)?),
            311..=313 => counted_from(frame.address(self.frame_locals)),
            _ => frame.word(self.frame_stack_top),
        }
    }
}
