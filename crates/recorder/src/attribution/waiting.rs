//! Time off the CPU: the stack at which a thread waited, and the states that say for what.

use std::rc::Rc;

use profile::{Layer, state};
use protocol::record::OffCpu;
use runtimes::{Frame, Function};

use crate::interner::Stack;

/// The reason for a stack that is missing.
const WOKE: &str = "[woke while being read]";
const NOT_SAMPLED: &str = "[not sampled yet]";
const GIL_TAKERS: [&str; 5] =
    ["take_gil", "drop_gil", "PyEval_RestoreThread", "PyEval_AcquireThread", "_PyEval_AcquireLock"];
/// On 2.7 the GIL is an ordinary lock, and the only one that the eval function takes itself.
const TAKES_ANY_LOCK: &str = "PyThread_acquire_lock";

/// The stacks of a thread's latest samples.
#[derive(Default)]
pub struct LastSeen {
    pub running: Option<Stack>,
    pub blocked: Option<Stack>,
}

/// `is_interpreters_futex` tells whether the word that it waits on is one of the interpreter's global variables. All the
/// interpreter's locks but the GIL are on the heap or the stack.
pub fn stack_of(
    wait: &OffCpu,
    waiter: Option<&LastSeen>,
    holder: Option<&LastSeen>,
    is_interpreters_futex: bool,
) -> Stack {
    let (stack, if_missing) = match wait.cause {
        OffCpu::PREEMPTED => (waiter.and_then(|seen| seen.running.clone()), NOT_SAMPLED),
        _ => (waiter.and_then(|seen| seen.blocked.clone()).filter(|_| wait.flags & OffCpu::UNREAD == 0), WOKE),
    };
    let cause = match wait.cause {
        OffCpu::LOCK if is_gil_wait(stack.as_ref(), is_interpreters_futex) => state::GIL_WAIT,
        OffCpu::LOCK => state::LOCK,
        OffCpu::SLEEP => state::SLEEP,
        OffCpu::CHILD => state::CHILD,
        OffCpu::STOPPED => state::STOPPED,
        OffCpu::PREEMPTED => state::PREEMPTED,
        _ => state::IO,
    };
    let holder =
        holder.map(|seen| if wait.flags & OffCpu::HOLDER_BLOCKED == 0 { &seen.running } else { &seen.blocked });
    let held_by = holder.filter(|_| cause == state::GIL_WAIT).and_then(|stack| held_by(stack.as_ref()?));

    let stack = stack.or_else(|| Stack::extend(None, [state::UNWIND_FAILED, if_missing].map(Frame::state)));
    let stack = Stack::with_state(Some(Stack::with_state(stack, state::OFF_CPU)), cause);
    held_by.into_iter().fold(stack, |stack, frame| Stack::new(Some(stack), frame))
}

fn is_gil_wait(stack: Option<&Stack>, is_interpreters_futex: bool) -> bool {
    let Some(stack) = stack else { return is_interpreters_futex };
    let callers = stack.frames_up().map(|frame| &frame.function).skip_while(|function| function.is_system());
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
fn held_by(stack: &Stack) -> Option<Rc<Frame>> {
    let Frame { function, file, line, .. } = &**stack.frames_up().find(|frame| frame.function.layer.is_python())?;
    let file = file.as_ref().or(function.file.as_ref())?.path.rsplit('/').next()?;
    Some(Frame::of(Function::state(&format!("{}{}, {file}:{line}]", state::HELD_BY, function.name))).into())
}
