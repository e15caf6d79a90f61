//! Stacks as shared values. Each is a frame and a link to its caller's stack.

use std::cell::Cell;
use std::rc::Rc;

use profile::StackId;
use runtimes::{Frame, Function};

#[derive(Clone)]
pub struct Stack(Rc<Node>);

struct Node {
    parent: Option<Stack>,
    frame: Rc<Frame>,
    /// Its row, and the generation of the table that has the row.
    row: Cell<Option<(StackId, u32)>>,
    /// See [`Stack::fold`].
    folded: Cell<Option<u8>>,
}

impl Stack {
    pub fn new(parent: Option<Self>, frame: Rc<Frame>) -> Self {
        Self(Rc::new(Node { parent, frame, row: Cell::new(None), folded: Cell::new(None) }))
    }

    /// `frames` go below `parent`, root first.
    pub fn extend(parent: Option<Self>, frames: impl IntoIterator<Item = Rc<Frame>>) -> Option<Self> {
        frames.into_iter().fold(parent, |parent, frame| Some(Self::new(parent, frame)))
    }

    /// With a [state](profile::state) as its leaf.
    pub fn with_state(parent: Option<Self>, name: &'static str) -> Self {
        Self::new(parent, Frame::state(name))
    }

    pub fn frame(&self) -> &Rc<Frame> {
        &self.0.frame
    }

    /// This stack, then its caller's, and so on to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |stack| stack.0.parent.as_ref())
    }

    /// Leaf first.
    pub fn frames_up(&self) -> impl Iterator<Item = &Rc<Frame>> + Clone {
        self.ancestors().map(Self::frame)
    }

    /// The stack up to each of its frames, root first.
    pub fn path(&self) -> Vec<&Self> {
        let mut path: Vec<_> = self.ancestors().collect();
        path.reverse();
        path
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// Folds over its functions from the root. Results are kept, so every call must pass the same `start` and `step`.
    pub fn fold(&self, start: u8, step: impl Fn(u8, &Function) -> u8) -> u8 {
        let new: Vec<_> = self.ancestors().take_while(|stack| stack.0.folded.get().is_none()).collect();
        let known = self.ancestors().nth(new.len()).and_then(|stack| stack.0.folded.get());
        new.into_iter().rfold(known.unwrap_or(start), |above, stack| {
            let value = step(above, &stack.frame().function);
            stack.0.folded.set(Some(value));
            value
        })
    }

    pub(super) fn row(&self, generation: u32) -> Option<StackId> {
        self.0.row.get().and_then(|(id, of)| (of == generation).then_some(id))
    }

    pub(super) fn set_row(&self, id: StackId, generation: u32) {
        self.0.row.set(Some((id, generation)));
    }
}

impl Drop for Node {
    /// In a loop, since a recursion as deep as the profiled one could overflow our own stack.
    fn drop(&mut self) {
        let mut next = self.parent.take();
        while let Some(mut node) = next.and_then(|stack| Rc::into_inner(stack.0)) {
            next = node.parent.take();
        }
    }
}

/// A thread's previous stack. The next one mostly starts alike, and shares that part.
#[derive(Default)]
pub struct StackPath(Vec<Stack>);

impl StackPath {
    /// `frames` are root first.
    pub fn update(&mut self, frames: &[Rc<Frame>]) -> Option<Stack> {
        let shared = self.0.iter().zip(frames).take_while(|(stack, frame)| Rc::ptr_eq(stack.frame(), frame)).count();
        self.0.truncate(shared);
        for frame in &frames[shared..] {
            self.0.push(Stack::new(self.0.last().cloned(), frame.clone()));
        }
        self.latest()
    }

    pub fn latest(&self) -> Option<Stack> {
        self.0.last().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_very_deep_stack_can_be_dropped() {
        let frames = std::iter::repeat_n(Frame::state(profile::state::GC), 1 << 20);
        assert_eq!(Stack::extend(None, frames).unwrap().frames_up().count(), 1 << 20);
    }
}
