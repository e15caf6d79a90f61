//! Anchors for 3.10 and older, where each native frame of the eval function runs one Python frame.
//!
//! Counting pairs them, but for two things. The innermost eval frame may be entering or leaving, and have no Python
//! frame. And the counts differ where a stack has a gap, or belongs to a greenlet. Then the tell is that an eval frame
//! keeps the address of its Python frame somewhere in its own stack area.

use protocol::record::PythonEntry;

use unwind::NativeFrame;

const PAIRS_CHECKED: usize = 8;

/// Fills `paired` with the frames among `entries`, each after an anchor in its eval frame if it has one.
pub fn add_anchors(
    native: &[NativeFrame],
    entries: &[PythonEntry],
    is_eval: impl Fn(&NativeFrame) -> bool,
    holds: impl Fn(&NativeFrame, u64) -> bool,
    paired: &mut Vec<PythonEntry>,
) {
    let python: Vec<_> = entries.iter().filter(|entry| entry.kind != PythonEntry::ANCHOR).collect();
    let is_frame = |entry: &&&PythonEntry| entry.kind == PythonEntry::FRAME;
    let (outer_room, inner_room) =
        (python.iter().take_while(is_frame).count(), python.iter().rev().take_while(is_frame).count());

    // The eval frames, innermost first, of the unbroken stretches at the leaf and at the root.
    let has_gap = |frame: &NativeFrame| frame.gap_above.is_some();
    let evals = |frames: &[NativeFrame]| -> Vec<_> { frames.iter().filter(|frame| is_eval(frame)).copied().collect() };
    let inner = evals(&native[..native.iter().position(has_gap).map_or(native.len(), |gap| gap + 1)]);
    let last_gap = native.iter().rposition(has_gap);
    let is_whole = last_gap.is_none() && outer_room == python.len();

    let mut anchors = vec![None; python.len()];
    let mut taken = 0;
    if !is_whole || inner.len() > python.len() {
        let agreement = |skipped: usize| {
            let pairs = inner.iter().skip(skipped).zip(python.iter().rev()).skip(1 - skipped).take(PAIRS_CHECKED);
            pairs.filter(|(eval, frame)| holds(eval, frame.address)).count()
        };
        let is_one_more = is_whole && inner.len() == python.len() + 1;
        let skipped = usize::from((agreement(1), is_one_more) > (agreement(0), false));
        for (anchor, eval) in anchors.iter_mut().rev().take(inner_room).zip(inner.iter().skip(skipped)) {
            *anchor = Some(eval.sp);
            taken += 1;
        }
    }
    let outer = last_gap.map_or(inner, |gap| evals(&native[gap + 1..]));
    for (anchor, eval) in anchors.iter_mut().take(outer_room.min(python.len() - taken)).zip(outer.iter().rev()) {
        *anchor = Some(eval.sp);
    }

    paired.clear();
    for (entry, anchor) in python.into_iter().zip(anchors) {
        paired.extend(anchor.map(PythonEntry::anchor));
        paired.push(*entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use unwind::Gap;

    /// Native frames, innermost first, as the Python frame that each holds; and the Python frames, root first.
    fn pairs(held: &[u64], gap_above: Option<usize>, python: &[u64]) -> Vec<Option<usize>> {
        let frame = |n: usize| NativeFrame {
            address: None,
            sp: n as u64,
            end: n as u64 + 1,
            gap_above: (gap_above == Some(n)).then_some(Gap::NoTable),
        };
        let native: Vec<_> = (0..held.len()).map(frame).collect();
        let entries: Vec<_> = python.iter().map(|&address| PythonEntry { address, ..PythonEntry::default() }).collect();
        let mut paired = Vec::new();
        add_anchors(&native, &entries, |_| true, |frame, address| held[frame.sp as usize] == address, &mut paired);
        let runs = paired.split_inclusive(|entry| entry.kind == PythonEntry::FRAME);
        runs.map(|run| (run.len() == 2).then_some(run[0].address as usize)).collect()
    }

    #[test]
    fn equal_counts_pair_one_to_one() {
        assert_eq!(pairs(&[0, 0, 0], None, &[10, 20, 30]), [Some(2), Some(1), Some(0)]);
    }

    #[test]
    fn an_eval_frame_that_is_entering_gets_no_python_frame() {
        assert_eq!(pairs(&[0, 20, 10], None, &[10, 20]), [Some(2), Some(1)]);
        assert_eq!(pairs(&[0, 0, 0], None, &[10, 20]), [Some(2), Some(1)]);
    }

    #[test]
    fn a_greenlet_pairs_with_the_innermost_eval_frames() {
        assert_eq!(pairs(&[0, 20, 10, 99], None, &[10, 20, 30]), [Some(2), Some(1), Some(0)]);
    }

    #[test]
    fn frames_lost_in_a_gap_leave_both_ends_paired() {
        assert_eq!(pairs(&[0, 40, 10], Some(1), &[10, 20, 30, 40, 50]), [Some(2), None, None, Some(1), Some(0)]);
    }
}
