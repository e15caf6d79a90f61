//! Finding the frame, and so the line, of each interpreted call. Both lists have the same order, but either may have
//! entries that the other lacks.

use protocol::record::PythonEntry;
use walk::pypy::entry::{CHAINED_FRAME, HELD_FRAME, LOOSE_FRAME};

/// A search gives up after passing this many running frames of other functions.
const MAX_PASSED: usize = 4;

/// Hands out frames from the innermost on.
pub struct Frames<'a> {
    /// Root first.
    rest: &'a [PythonEntry],
    knows_held: bool,
}

impl<'a> Frames<'a> {
    pub fn new(frames: &'a [PythonEntry]) -> Self {
        Self { rest: frames, knows_held: frames.iter().any(|frame| frame.kind == HELD_FRAME) }
    }

    /// The next frame that `fits`. The frame of a function that the interpreter itself runs is held, which tells it
    /// from recursive calls that compiled code has made.
    pub fn take(&mut self, is_held: bool, fits: impl Fn(&PythonEntry) -> bool) -> Option<&'a PythonEntry> {
        let (mut passed, mut fallback, mut found) = (0, None, None);
        for (index, frame) in self.rest.iter().enumerate().rev() {
            if !fits(frame) {
                passed += usize::from(frame.kind == HELD_FRAME);
                if passed == MAX_PASSED || (passed > 0 && fallback.is_some()) {
                    break;
                }
            } else if frame.kind == LOOSE_FRAME || (frame.kind == CHAINED_FRAME && is_held && self.knows_held) {
                fallback.get_or_insert(index);
            } else {
                found = Some(index);
                break;
            }
        }
        let (rest, taken) = self.rest.split_at(found.or(fallback)?);
        self.rest = rest;
        taken.first()
    }

    /// The next frame that `fits`, unless it is the last that is left for the code of the next call.
    pub fn take_unannounced(
        &mut self,
        is_held: bool,
        next_call: Option<u64>,
        fits: impl Fn(&PythonEntry) -> bool,
    ) -> Option<&'a PythonEntry> {
        let mut ahead = Self { ..*self };
        let frame = ahead.take(is_held, &fits)?;
        if next_call == Some(frame.code) && !ahead.rest.iter().rev().any(|outer| outer.code == frame.code) {
            return None;
        }
        *self = ahead;
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u32, code: u64, position: i32) -> PythonEntry {
        PythonEntry { kind, code, position, address: 0 }
    }

    #[test]
    fn recursion_through_compiled_code_does_not_shift_lines() {
        let list =
            [frame(HELD_FRAME, 8, 1), frame(CHAINED_FRAME, 8, 2), frame(HELD_FRAME, 8, 3), frame(LOOSE_FRAME, 8, 4)];
        let mut frames = Frames::new(&list);
        let positions = [(); 3].map(|()| frames.take(true, |frame| frame.code == 8).map(|frame| frame.position));
        assert_eq!(positions, [Some(3), Some(1), None]);
    }

    #[test]
    fn a_call_without_a_frame_leaves_the_others_theirs() {
        let list = [frame(HELD_FRAME, 4, 1), frame(HELD_FRAME, 8, 2)];
        let mut frames = Frames::new(&list);
        let positions =
            [12, 8, 4].map(|code| frames.take(true, |frame| frame.code == code).map(|frame| frame.position));
        assert_eq!(positions, [None, Some(2), Some(1)]);
    }
}
