//! A thread's frames as the entries of a sample.

use protocol::record::PythonEntry;

use super::{CodeObject, Layout, Runtime, Step, ThreadStates, walk};
use crate::{Codes, Entries, Memory};

const HALF: usize = PythonEntry::PER_END;
const RECENT_SLOTS: usize = 16;

/// Fills `entries`, innermost first, and returns their number.
pub(crate) fn entries(
    memory: &impl Memory,
    runtime: &Runtime,
    pthread: u64,
    states: &mut ThreadStates,
    codes: &mut impl Codes,
    entries: &mut Entries,
) -> Option<usize> {
    let mut keys = Keys { memory, layout: &runtime.layout, codes, recent: [(0, 0); RECENT_SLOTS] };
    let mut count = 0;
    states.each(memory, runtime, pthread, |state| {
        walk(memory, runtime, state, |step| {
            // Past the first half, the entries go round and round the second, and so the outermost stay.
            entries[if count < HALF { count } else { HALF + count % HALF }] = match step {
                Step::Frame { address, code, position } => {
                    PythonEntry { code: keys.of(code)?, address, position, kind: PythonEntry::FRAME }
                }
                Step::Anchor(address) => PythonEntry::anchor(address),
            };
            count += 1;
            Some(())
        })
    })?;
    if count > 2 * HALF {
        entries[HALF..2 * HALF].rotate_left(count % HALF);
        entries.copy_within(HALF..2 * HALF, HALF + 1);
        entries[HALF] = PythonEntry::cut();
    }
    Some(count.min(entries.len()))
}

/// Gives code objects their keys during one walk.
struct Keys<'a, M, C> {
    memory: &'a M,
    layout: &'a Layout,
    codes: &'a mut C,
    /// The addresses and keys of recent code objects, which make recursion cheap.
    recent: [(u64, u64); RECENT_SLOTS],
}

impl<M: Memory, C: Codes> Keys<'_, M, C> {
    #[inline(always)]
    fn of(&mut self, address: u64) -> Option<u64> {
        let recent = (address >> 4 ^ address >> 8) as usize % RECENT_SLOTS;
        if self.recent[recent].0 != address {
            self.recent[recent] = (address, self.describe(address)?);
        }
        Some(self.recent[recent].1)
    }

    #[inline(never)]
    fn describe(&mut self, address: u64) -> Option<u64> {
        let key = CodeObject::key(self.memory, self.layout, address)?;
        self.codes.describe(key, || CodeObject::read(self.memory, self.layout, address)).map(|()| key)
    }
}
