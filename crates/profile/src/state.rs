//! The bracketed frames that stand for a state, or for something that is not known.

use crate::{FrameFlags, Function, FunctionFlags, Layer};

pub const KERNEL: &str = "[kernel]";
pub const GC: &str = "[gc]";
/// Default views show only states below it.
pub const JIT_COMPILE: &str = "[jit compile]";
/// A thread of a pool uses the CPU only to wait for the others.
pub const SPIN_WAIT: &str = "[spin wait]";
/// The root of an executor's worker that waits for its next task.
pub const IDLE: &str = "[idle]";
/// Frames are missing here. The next frame is a state that says why.
pub const UNWIND_FAILED: &str = "[unwind failed]";
/// The reasons after [`UNWIND_FAILED`] that lie in the unwind table of the code below them, or in its lack of one.
pub const NO_UNWIND_TABLE: &str = "[no unwind table]";
pub const BAD_RETURN_ADDRESS: &str = "[bad return address]";
pub const LOST_REGISTER: &str = "[register not recovered]";
pub const STACK_SWITCH: &str = "[stack switch]";
/// The middle of a very deep stack was left out here.
pub const TRUNCATED: &str = "[truncated]";
/// Not stored: a reader has left out the middle of a recursion here.
pub const THINNED: &str = "[thinned]";
/// Time that was spent but not sampled.
pub const LOST: &str = "[lost]";
/// The starts of the names of roots such as `[exec gzip]`. They have what the kernel has counted for a program before its
/// first sample could be taken, and after its last.
pub const FORK: &str = "[fork ";
pub const EXEC: &str = "[exec ";
pub const EXIT: &str = "[exit ";

/// Memory that was allocated and never used, and so takes no physical pages.
pub const UNTOUCHED: &str = "[untouched]";

/// The thread was not running. The next frame is one of the reasons that follow.
pub const OFF_CPU: &str = "[off cpu]";
pub const SLEEP: &str = "[sleep]";
pub const IO: &str = "[i/o]";
pub const LOCK: &str = "[lock]";
/// Waiting for a child process.
pub const CHILD: &str = "[child]";
/// Stopped by a signal or a debugger.
pub const STOPPED: &str = "[stopped]";
/// Ready to run, with no CPU free.
pub const PREEMPTED: &str = "[preempted]";
pub const GIL_WAIT: &str = "[gil wait]";
/// A task is suspended until something that it awaits has come.
pub const AWAIT: &str = "[await]";
/// That has come, and the task waits for its event loop.
pub const READY: &str = "[ready]";
/// The start of the name of a frame below [`GIL_WAIT`], such as `[held by compute, main.py:12]`.
pub const HELD_BY: &str = "[held by ";

/// Why a thread or a task was off the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Sleep,
    Io,
    Lock,
    Gil,
    Child,
    Stopped,
    Preempted,
    Await,
    Ready,
}

impl Wait {
    pub const ALL: [Self; 9] = [
        Self::Sleep,
        Self::Io,
        Self::Lock,
        Self::Gil,
        Self::Child,
        Self::Stopped,
        Self::Preempted,
        Self::Await,
        Self::Ready,
    ];

    pub fn state(self) -> &'static str {
        [SLEEP, IO, LOCK, GIL_WAIT, CHILD, STOPPED, PREEMPTED, AWAIT, READY][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["sleep", "I/O", "lock", "GIL wait", "child", "stopped", "preempted", "await", "ready"][self as usize]
    }

    /// For the leaf of a stack whose states a view has taken out.
    pub fn flags(self) -> FrameFlags {
        FrameFlags::from_bits_retain((self as u32 + 1) << FrameFlags::WAIT.bits().trailing_zeros())
    }

    pub fn of_leaf(function: &Function, flags: FrameFlags) -> Option<Self> {
        let flags = flags & FrameFlags::WAIT;
        if flags.is_empty() { Self::of(function) } else { Self::ALL.into_iter().find(|wait| wait.flags() == flags) }
    }

    pub fn of(function: &Function) -> Option<Self> {
        let by_name = || Self::ALL.into_iter().find(|wait| wait.state() == function.name);
        gil_holder(function).map(|_| Self::Gil).or_else(by_name).filter(|_| function.is_state())
    }
}

/// The function, and the file's name with the line, that a [`HELD_BY`] state names.
pub fn gil_holder(function: &Function) -> Option<(&str, &str)> {
    function.name.strip_prefix(HELD_BY).filter(|_| function.is_state())?.strip_suffix(']')?.split_once(", ")
}

pub fn is_off_cpu(function: &Function) -> bool {
    function.is_state() && (function.name == OFF_CPU || Wait::of(function).is_some())
}

/// The function of a state frame. `name` includes the brackets.
pub fn function(name: &str) -> Function {
    let layer = if name == KERNEL { Layer::Kernel } else { Layer::Other };
    Function { flags: FunctionFlags::STATE, ..Function::new(name, layer) }
}

/// Whether a stack with this function in it lacks frames.
pub fn is_gap(function: &Function) -> bool {
    function.is_state() && [UNWIND_FAILED, TRUNCATED, LOST].contains(&function.name.as_str())
}
