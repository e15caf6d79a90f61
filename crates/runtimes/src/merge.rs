//! One stack from two: the native frame that holds an anchor is replaced by that anchor's Python frames.
//!
//! Only stack addresses decide; names never do. Every frame of either stack is kept, and each stack's order too.

use std::rc::Rc;

use profile::state;
use protocol::record::PythonEntry;
use unwind::{Gap, NativeFrame};

use crate::frame::Frame;

pub const STACK_NOT_COPIED: &str = "[stack not copied]";
pub const PYTHON_UNREADABLE: &str = "[Python frames were changing]";
pub const PYTHON_UNKNOWN: &str = "[interpreter not yet found]";

/// One part of a merged stack, before it is named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The index of a native frame.
    Native(usize),
    /// A native frame that the Python frames before it stand for. What is inlined there still shows.
    Eval(usize),
    Python {
        code: u64,
        position: i32,
    },
    /// A frame that its runtime has named already.
    Frame(Rc<Frame>),
    /// Frames are missing, for the reason that this state gives.
    Gap(&'static str),
    /// Frames were left out of a very deep stack.
    Cut,
}

impl From<Gap> for Step {
    fn from(gap: Gap) -> Self {
        Self::Gap(match gap {
            Gap::UnknownCode => "[code outside any known module]",
            Gap::NoTable => state::NO_UNWIND_TABLE,
            Gap::BadReturnAddress => state::BAD_RETURN_ADDRESS,
            Gap::LostRegister => state::LOST_REGISTER,
            Gap::StackSwitch => state::STACK_SWITCH,
            Gap::StackNotCopied => STACK_NOT_COPIED,
        })
    }
}

/// `native` is innermost first; `entries` and `steps` are root first.
pub fn interleave(
    native: &[NativeFrame],
    mut entries: &[PythonEntry],
    on_own_stack: impl Fn(u64) -> bool,
    steps: &mut Vec<Step>,
) {
    for (index, frame) in native.iter().enumerate().rev() {
        // Anchors that no frame holds lie in a gap, or on the stack that a coroutine has left.
        let is_outside = |anchor| anchor >= frame.end || (on_own_stack(anchor) && !on_own_stack(frame.sp));
        take_runs(&mut entries, is_outside, steps);
        steps.extend(frame.gap_above.map(Step::from));
        let holds_anchor = take_runs(&mut entries, |anchor| anchor >= frame.sp, steps);
        steps.push(if holds_anchor { Step::Eval(index) } else { Step::Native(index) });
    }
    take_runs(&mut entries, |_| true, steps);
}

/// Moves entries to `steps` up to the first anchor that is not wanted, and tells whether any was.
fn take_runs(entries: &mut &[PythonEntry], is_wanted: impl Fn(u64) -> bool, steps: &mut Vec<Step>) -> bool {
    let mut found = false;
    while let Some((entry, rest)) = entries.split_first() {
        match entry.kind {
            PythonEntry::ANCHOR if is_wanted(entry.address) => found = true,
            PythonEntry::ANCHOR => break,
            PythonEntry::FRAME => {
                let len = entries.iter().take_while(|entry| entry.kind == PythonEntry::FRAME).count();
                let (run, rest) = entries.split_at(len);
                steps.extend(run.iter().map(|entry| Step::Python { code: entry.code, position: entry.position }));
                *entries = rest;
                continue;
            }
            _ => steps.push(Step::Cut),
        }
        *entries = rest;
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frames(sizes: &[u64]) -> Vec<NativeFrame> {
        let mut sp = 0x1000;
        let frame = |&size: &u64| {
            sp += size;
            NativeFrame { address: None, sp: sp - size, end: sp, gap_above: None }
        };
        sizes.iter().map(frame).collect()
    }

    fn python(code: u64) -> PythonEntry {
        PythonEntry { code, ..PythonEntry::default() }
    }

    fn merged(native: &[NativeFrame], entries: &[PythonEntry]) -> Vec<Step> {
        let mut steps = Vec::new();
        interleave(native, entries, |_| true, &mut steps);
        steps
    }

    #[test]
    fn a_callback_stands_between_the_native_frames_around_it() {
        let native = frames(&[16, 100, 16, 100, 16]);
        let (outer, inner) = (native[3].sp + 8, native[1].sp + 8);
        let entries = [PythonEntry::anchor(outer), python(1), python(2), PythonEntry::anchor(inner), python(3)];
        let python = |code| Step::Python { code, position: 0 };
        use Step::{Eval, Native};
        let expected = [Native(4), python(1), python(2), Eval(3), Native(2), python(3), Eval(1), Native(0)];
        assert_eq!(merged(&native, &entries), expected);
    }

    #[test]
    fn python_frames_beyond_a_gap_stay_above_it() {
        let mut native = frames(&[16]);
        native[0].gap_above = Some(Gap::NoTable);
        let expected = [Step::Python { code: 7, position: 0 }, Gap::NoTable.into(), Step::Native(0)];
        assert_eq!(merged(&native, &[PythonEntry::anchor(0x9000), python(7)]), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn both_stacks_keep_every_frame_in_order(
            sizes in prop::collection::vec(0..200u64, 1..40),
            anchors in prop::collection::vec(prop::option::of(0..0x4000u64), 0..60),
        ) {
            let native = frames(&sizes);
            let entries: Vec<_> = (0..).zip(&anchors).map(|(n, a)| a.map_or(python(n), PythonEntry::anchor)).collect();
            let (mut codes, mut indices) = (Vec::new(), Vec::new());
            for step in merged(&native, &entries) {
                match step {
                    Step::Python { code, .. } => codes.push(code),
                    Step::Native(index) => indices.push(index),
                    Step::Eval(index) => {
                        let area = native[index].sp..native[index].end;
                        prop_assert!(anchors.iter().flatten().any(|anchor| area.contains(anchor)));
                        indices.push(index);
                    }
                    other => prop_assert!(false, "{other:?} came from nowhere"),
                }
            }
            let frames = entries.iter().filter(|entry| entry.kind == PythonEntry::FRAME);
            prop_assert_eq!(codes, frames.map(|entry| entry.code).collect::<Vec<_>>());
            prop_assert_eq!(indices, (0..native.len()).rev().collect::<Vec<_>>());
        }
    }
}
