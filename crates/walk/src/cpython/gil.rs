//! Who holds the GIL.

use super::{Fields, Runtime};
use crate::Memory;

/// The GIL's last condition variable ends this many words after its holder.
const WORDS_AFTER_HOLDER: u64 = 21;

/// The `pthread_t` that holds the GIL, if `futex` is a word of one.
///
/// From 3.7 on, the holder's state and a flag that says "locked" stand just before the GIL's mutexes. Finding them from
/// there needs no offsets, and is right for each interpreter that has a GIL of its own.
pub fn gil_holder(memory: &impl Memory, runtime: &Runtime, futex: u64, is_thread: impl Fn(u64) -> bool) -> Option<u64> {
    let thread_at =
        |place| Fields(memory, memory.word(place)?).word(runtime.layout.thread_id).filter(|&id| is_thread(id));
    if runtime.current_state != 0 {
        return thread_at(runtime.current_state);
    }
    let places = (1..=WORDS_AFTER_HOLDER).map(|words| (futex & !7).wrapping_sub(8 * words));
    places.filter(|&place| memory.value::<i32>(place.wrapping_add(8)) == Some(1)).find_map(thread_at)
}
