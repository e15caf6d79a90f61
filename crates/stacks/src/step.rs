//! What each runtime's merge gives: a stack as steps, root first, that have yet to be named.

use profile::FrameId;

use crate::unwind::Gap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    Frame(FrameId),
    Gap(Gap),
    Cut,
}
