//! The new tree of stacks that a view builds from the old one.

use rustc_hash::FxHashMap;

use crate::{FrameId, Stack, StackId, Table};

#[derive(Default)]
pub struct NewStacks {
    stacks: Table<StackId, Stack>,
    ids: FxHashMap<Stack, StackId>,
}

impl NewStacks {
    pub fn child(&mut self, parent: Option<StackId>, frame: FrameId) -> StackId {
        let stack = Stack { parent, frame };
        *self.ids.entry(stack).or_insert_with(|| self.stacks.push(stack))
    }

    pub fn get(&self, id: StackId) -> Stack {
        self.stacks[id]
    }

    pub fn finish(self) -> Table<StackId, Stack> {
        self.stacks
    }
}
