//! Finding a thread's state in the interpreter's own lists.
//!
//! Reading the lists needs no lock and no call into the interpreter, is right with the GIL released, and works alike
//! on every version.

use super::{Fields, Runtime};
use crate::Memory;

/// The lists change under us, and may then seem endless.
const MAX_INTERPRETERS: usize = 1 << 10;
const MAX_THREADS: usize = 1 << 16;

/// The `pthread_t` of each thread state in each interpreter.
pub fn threads<'a>(memory: &'a impl Memory, runtime: &'a Runtime) -> impl Iterator<Item = u64> + 'a {
    thread_states(memory, runtime).map(|(_, pthread)| pthread)
}

/// The address of each of those states, and its `pthread_t`.
pub fn thread_states<'a>(memory: &'a impl Memory, runtime: &'a Runtime) -> impl Iterator<Item = (u64, u64)> + 'a {
    let layout = &runtime.layout;
    let list = move |first: Option<u64>, next: u16, limit: usize| {
        let follow = move |&item: &u64| Fields(memory, item).word(next);
        core::iter::successors(first, follow).take_while(|&item| item != 0).take(limit)
    };
    list(memory.word(runtime.interpreters), layout.interpreter_next, MAX_INTERPRETERS)
        .flat_map(move |one| {
            list(Fields(memory, one).word(layout.interpreter_threads), layout.thread_next, MAX_THREADS)
        })
        .take(MAX_THREADS)
        .filter_map(move |state| Some((state, Fields(memory, state).word(layout.thread_id)?)))
}

/// The states of one thread. It remembers the last one, since a list of hundreds is slow to search.
#[derive(Clone, Copy, Default)]
pub struct ThreadStates {
    last: u64,
}

impl ThreadStates {
    /// Visits the state of `thread`, a `pthread_t`, in each interpreter in which it is running code; newest first.
    pub fn each(
        &mut self,
        memory: &impl Memory,
        runtime: &Runtime,
        thread: u64,
        mut visit: impl FnMut(u64) -> Option<()>,
    ) -> Option<()> {
        let mut interpreter = memory.word(runtime.interpreters)?;
        for _ in 0..MAX_INTERPRETERS {
            if interpreter == 0 {
                return Some(());
            }
            if let Some(state) = self.find(memory, runtime, interpreter, thread)? {
                visit(state)?;
            }
            interpreter = Fields(memory, interpreter).word(runtime.layout.interpreter_next)?;
        }
        None
    }

    fn find(&mut self, memory: &impl Memory, runtime: &Runtime, interpreter: u64, thread: u64) -> Option<Option<u64>> {
        let layout = &runtime.layout;
        // A state is freed only when it has no frames, so a remembered one that is running is still ours. A state made
        // for a thread that has not started bears its creator's id, and has no frames either.
        let is_running = |state| {
            let fields = Fields(memory, state);
            fields.word(layout.thread_id) == Some(thread)
                && fields.word(layout.thread_interpreter) == Some(interpreter)
                && super::frames::is_running(memory, layout, state)
        };
        if self.last != 0 && is_running(self.last) {
            return Some(Some(self.last));
        }
        let mut state = Fields(memory, interpreter).word(layout.interpreter_threads)?;
        for _ in 0..MAX_THREADS {
            if state == 0 {
                return Some(None);
            }
            if is_running(state) {
                self.last = state;
                return Some(Some(state));
            }
            state = Fields(memory, state).word(layout.thread_next)?;
        }
        None
    }
}
