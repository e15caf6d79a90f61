//! The bracketed frames that stand for a state, or for something that is not known.

use crate::{Function, FunctionFlags, Layer};

pub const KERNEL: &str = "[kernel]";
pub const GC: &str = "[gc]";
/// Default views show only states below it.
pub const JIT_COMPILE: &str = "[jit compile]";
/// A thread of a pool uses the CPU only to wait for the others.
pub const SPIN_WAIT: &str = "[spin wait]";
/// Frames are missing here. The next frame is a state that says why.
pub const UNWIND_FAILED: &str = "[unwind failed]";
/// The middle of a very deep stack was left out here.
pub const TRUNCATED: &str = "[truncated]";
/// Time that was spent but not sampled.
pub const LOST: &str = "[lost]";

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
/// The start of the name of a frame below [`GIL_WAIT`], such as `[held by compute, main.py:12]`.
pub const HELD_BY: &str = "[held by ";

/// The function of a state frame. `name` includes the brackets.
pub fn function(name: &str) -> Function {
    let layer = if name == KERNEL { Layer::Kernel } else { Layer::Other };
    Function { flags: FunctionFlags::STATE, ..Function::new(name, layer) }
}

/// Whether a stack with this function in it lacks frames.
pub fn is_gap(function: &Function) -> bool {
    function.is_state() && [UNWIND_FAILED, TRUNCATED, LOST].contains(&function.name.as_str())
}
