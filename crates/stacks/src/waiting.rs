//! Time off the CPU: the stack at which a thread waited, and the states that say for what.

use profile::{Builder, FrameId, Layer, ModuleFlags, Profile, StackId, state};
use walk::record::OffCpu;

use crate::process::Process;

/// The reason for a stack that is missing.
const WOKE: &str = "[woke while being read]";
const NOT_SAMPLED: &str = "[not sampled yet]";
const GIL_TAKERS: [&str; 5] =
    ["take_gil", "drop_gil", "PyEval_RestoreThread", "PyEval_AcquireThread", "_PyEval_AcquireLock"];
/// On 2.7 the GIL is an ordinary lock, and the only one that the eval function takes itself.
const TAKES_ANY_LOCK: &str = "PyThread_acquire_lock";

/// The stacks of a thread's latest samples.
#[derive(Clone, Copy, Default)]
pub struct LastSeen {
    pub running: Option<StackId>,
    pub blocked: Option<StackId>,
}

pub fn stack_of(builder: &mut Builder, process: &Process, wait: &OffCpu) -> StackId {
    let seen = |tid| process.threads.get(&tid).map(|thread| thread.seen).unwrap_or_default();
    let (stack, if_missing) = match wait.cause {
        OffCpu::PREEMPTED => (seen(wait.tid).running, NOT_SAMPLED),
        _ => (seen(wait.tid).blocked.filter(|_| wait.flags & OffCpu::UNREAD == 0), WOKE),
    };
    let cause = match wait.cause {
        OffCpu::LOCK if is_gil_wait(&builder.profile, stack, is_interpreters(process, wait.futex)) => state::GIL_WAIT,
        OffCpu::LOCK => state::LOCK,
        OffCpu::SLEEP => state::SLEEP,
        OffCpu::CHILD => state::CHILD,
        OffCpu::STOPPED => state::STOPPED,
        OffCpu::PREEMPTED => state::PREEMPTED,
        _ => state::IO,
    };
    let holder = seen(wait.gil_holder);
    let holder = if wait.flags & OffCpu::HOLDER_BLOCKED == 0 { holder.running } else { holder.blocked };
    let held_by = holder.filter(|_| cause == state::GIL_WAIT).and_then(|stack| held_by(&builder.profile, stack));

    let mut below = |stack, name: &str| {
        let frame = builder.state(name);
        builder.stack(stack, frame)
    };
    let stack = stack.unwrap_or_else(|| {
        let gap = below(None, state::UNWIND_FAILED);
        below(Some(gap), if_missing)
    });
    [state::OFF_CPU, cause].into_iter().chain(held_by.as_deref()).fold(stack, |stack, name| below(Some(stack), name))
}

/// The interpreter's other locks are all on the heap or the stack.
fn is_interpreters(process: &Process, futex: u64) -> bool {
    let module = process.space.find(futex).map(|region| &region.module);
    module.is_some_and(|module| module.interpreter.is_some() || crate::pypy::is_stock_name(&module.binary.name()))
}

fn is_gil_wait(profile: &Profile, stack: Option<StackId>, is_interpreters_futex: bool) -> bool {
    let Some(stack) = stack else { return is_interpreters_futex };
    let is_system = |frame: &FrameId| {
        profile.function_of(*frame).module.is_some_and(|id| profile.modules[id].flags.contains(ModuleFlags::SYSTEM))
    };
    let callers = profile.frames_up(stack).skip_while(is_system).map(|frame| profile.function_of(frame));
    let mut callers = callers.skip_while(|function| function.name == TAKES_ANY_LOCK).peekable();
    match callers.peek().map(|function| function.layer) {
        Some(Layer::Python) => true,
        // A custom executable has the user's own locks beside the interpreter's.
        Some(Layer::Native) => false,
        _ => {
            let mut interpreters = callers.take_while(|function| function.layer == Layer::Interpreter);
            is_interpreters_futex || interpreters.any(|function| GIL_TAKERS.contains(&function.name.as_str()))
        }
    }
}

/// The state that names the innermost Python line of a stack.
fn held_by(profile: &Profile, stack: StackId) -> Option<String> {
    let is_python = |&frame: &FrameId| matches!(profile.function_of(frame).layer, Layer::Python | Layer::PyPyJit);
    let frame = profile.frames_up(stack).find(is_python)?;
    let (function, frame) = (profile.function_of(frame), &profile.frames[frame]);
    let file = profile.files[frame.file.or(function.file)?].path.rsplit('/').next()?;
    Some(format!("{}{}, {file}:{}]", state::HELD_BY, function.name, frame.line))
}
