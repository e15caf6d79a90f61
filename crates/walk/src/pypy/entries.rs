//! A thread's calls and frames as the entries of a sample.

use protocol::record::PythonEntry;

use super::{Runtime, Step, Thread};
use crate::{Codes, Entries, Memory};

const HALF: usize = PythonEntry::PER_END;

/// Fills `entries`, innermost first, and returns their number. `state` remembers where the thread's state is.
pub(crate) fn entries(
    memory: &impl Memory,
    runtime: &Runtime,
    pthread: u64,
    state: &mut u64,
    codes: &mut impl Codes,
    entries: &mut Entries,
) -> Option<usize> {
    let Some(thread) = Thread::find(memory, runtime, pthread, *state) else { return Some(0) };
    *state = thread.address;
    let mut count = 0;
    let mut add = |step: Step, room: &mut [PythonEntry], count: &mut usize| {
        *room.get_mut(*count)? = PythonEntry::from(step);
        if let Step::Frame { code_id, code, .. } = step {
            // Code that could not be read this time leaves its frame unknown.
            codes.describe(code_id, || thread.code(code));
        }
        *count += 1;
        Some(())
    };
    if thread.calls(|step| add(step, &mut entries[..HALF - 1], &mut count)).is_none() {
        if count < HALF - 1 {
            return None;
        }
        entries[count] = PythonEntry::cut();
        count += 1;
    }
    thread.frames(|step| add(step, &mut entries[..2 * HALF], &mut count));
    Some(count)
}
