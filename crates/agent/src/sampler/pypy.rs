//! PyPy's calls and frames, as the entries of a sample.

use walk::pypy::{Runtime, Step, Thread};
use walk::record::PythonEntry;

use super::Miss;
use super::python::describe_once;
use crate::channel::Channel;
use crate::guard::Guarded;
use crate::sys;

/// Fills `entries`, innermost first, and returns their number; or nothing if the calls were being changed.
/// `state` remembers where the thread's state is.
pub fn read(
    channel: &Channel,
    memory: &Guarded,
    runtime: &Runtime,
    state: &mut u64,
    entries: &mut [PythonEntry],
) -> Result<Option<usize>, Miss> {
    let Some(thread) = Thread::find(memory, runtime, sys::pthread(), *state) else {
        return Ok(Some(0));
    };
    *state = thread.address;
    let (half, mut count, mut is_full) = (entries.len() / 2, 0, false);
    let mut add = |step: Step, room: &mut [PythonEntry], count: &mut usize| {
        *room.get_mut(*count)? = PythonEntry::from(step);
        if let Step::Frame { code_id, code, .. } = step {
            // Code that could not be read this time leaves its frame unknown.
            describe_once(channel, memory, code_id, || thread.code(code), &mut is_full);
        }
        *count += 1;
        (!is_full).then_some(())
    };
    if thread.calls(|step| add(step, &mut entries[..half - 1], &mut count)).is_none() {
        if count < half - 1 {
            return Ok(None);
        }
        entries[count] = PythonEntry::cut();
        count += 1;
    }
    thread.frames(|step| add(step, &mut entries[..2 * half], &mut count));
    if is_full { Err(Miss::RingFull) } else { Ok(Some(count)) }
}
