//! What outputs say about memory beyond the figures of one metric: the peaks, who held the heap, and likely leaks.

mod leaks;
mod notes;
mod summary;
pub mod timeline;
pub mod untouched;

use profile::{Frame, FrameId, Profile, Source, StackId, Table};

pub use notes::notes;
pub use summary::{write_lines, write_peaks};

/// The sum of the runs' own peaks, if they have any.
pub fn peak_resident(profile: &Profile) -> Option<u64> {
    profile.memory_usage.iter().map(|usage| usage.peak_resident).reduce(u64::saturating_add).filter(|&bytes| bytes > 0)
}

/// For each stack, the frame that answers for its memory: the user's innermost line in any language, or else the
/// innermost Python line, or else the innermost code.
fn holders(profile: &Profile) -> Table<StackId, FrameId> {
    let is_python = |frame: &Frame| profile.functions[frame.function].layer.is_python();
    let has_text = |frame: &Frame| {
        frame.line > 0 && frame.file.is_some_and(|id| matches!(profile.files[id].source, Source::Bytes(_)))
    };
    let users = profile.innermost(|frame| profile.is_users(frame) && (is_python(frame) || has_text(frame)));
    let (python, code) = (profile.innermost(is_python), profile.innermost_code());
    profile.stacks.iter().map(|(id, stack)| users[id].or(python[id]).or(code[id]).unwrap_or(stack.frame)).collect()
}
