//! The frames of a thread's previous sample, and their stacks. The next one mostly starts alike.

use profile::{Builder, FrameId, Stack, StackId};

/// Root first.
#[derive(Default)]
pub struct StackPath {
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
}

impl StackPath {
    pub fn intern(&mut self, builder: &mut Builder, frames: &[FrameId]) -> Option<StackId> {
        let shared = shared_len(&self.frames, frames);
        self.frames.truncate(shared);
        self.frames.extend(&frames[shared..]);
        self.stacks.truncate(shared);
        for &frame in &frames[shared..] {
            let parent = self.stacks.last().copied();
            // A new path's stacks get consecutive ids, and looking at the next row is far quicker than hashing.
            let next = parent.map(|parent| StackId(parent.0 + 1));
            let next = next.filter(|&next| builder.profile.stacks.get(next) == Some(&Stack { parent, frame }));
            self.stacks.push(next.unwrap_or_else(|| builder.stack(parent, frame)));
        }
        self.stacks.last().copied()
    }
}

/// Whole blocks are compared without a branch, which the compiler does in vectors.
fn shared_len(one: &[FrameId], other: &[FrameId]) -> usize {
    const BLOCK: usize = 32;
    let blocks = one.as_chunks::<BLOCK>().0.iter().zip(other.as_chunks::<BLOCK>().0);
    let equal =
        blocks.take_while(|(one, other)| one.iter().zip(*other).fold(0, |bits, (a, b)| bits | (a.0 ^ b.0)) == 0);
    let start = BLOCK * equal.count();
    start + one[start..].iter().zip(&other[start..]).take_while(|(a, b)| a == b).count()
}
