//! Where asyncio lists its tasks: in a weak set of each interpreter, or from 3.14 in a linked list of each thread.

use rustc_hash::FxHashSet;
use walk::Memory;

use super::objects::{Kind, Objects};

const MODULE: &str = "asyncio.tasks";
const SET_NAMES: [&str; 2] = ["_scheduled_tasks", "_all_tasks"];
/// The dictionary of modules is among this many words of an interpreter's state. Patch releases move it.
const INTERPRETER_WORDS: u64 = 1536;
/// The list of tasks is the first ring among these bytes of a thread's state.
const THREAD_TASKS: std::ops::Range<u64> = 304..2048;
const TASK_NODES: std::ops::Range<u64> = 96..320;
/// In a task, the node follows the awaited future, the coroutine, the name and the context.
const NODE_AFTER_WAITER: u64 = 32;

const MAX_SET_SLOTS: u64 = 1 << 22;
/// A slot of a set is a key and its hash, and this is the hash of one whose key was removed.
const REMOVED: u64 = u64::MAX;
const SLOTS_PER_BLOCK: usize = 128;
/// A set changes while it is read, but not by more than this unless it is being moved.
const SLACK: u64 = 64;

/// The weak references to an interpreter's tasks, as they were last read.
pub struct WeakSet {
    address: u64,
    slots: Vec<[u64; 2]>,
    spare: Vec<[u64; 2]>,
    len: u64,
}

impl WeakSet {
    /// The references that have come and those that have gone. `memory` should read large spans at once.
    pub fn changes<M: Memory>(&mut self, objects: &Objects<M>, memory: &impl Memory) -> Option<(Vec<u64>, Vec<u64>)> {
        let [len, mask, table] = [1, 2, 3].map(|index| objects.field(self.address, index));
        self.spare.resize(mask.filter(|&mask| mask < MAX_SET_SLOTS)? as usize + 1, [0; 2]);
        memory.read(table?, zerocopy::IntoBytes::as_mut_bytes(&mut self.spare[..]))?;

        let (mut new, mut old) = (FxHashSet::default(), FxHashSet::default());
        let mut compare = |now: &[[u64; 2]], before: &[[u64; 2]]| {
            let key = |&[key, hash]: &[u64; 2]| (key != 0 && hash != REMOVED).then_some(key);
            new.extend(now.iter().filter_map(key));
            old.extend(before.iter().filter_map(key));
        };
        if self.spare.len() == self.slots.len() {
            let blocks = self.spare.chunks(SLOTS_PER_BLOCK).zip(self.slots.chunks(SLOTS_PER_BLOCK));
            blocks.filter(|(now, before)| now != before).for_each(|(now, before)| compare(now, before));
        } else {
            compare(&self.spare, &self.slots);
        }
        let counted = (self.len + new.len() as u64).saturating_sub(old.len() as u64);
        (counted.abs_diff(len?) <= SLACK).then_some(())?;
        self.len = counted;
        std::mem::swap(&mut self.slots, &mut self.spare);
        Some((new.difference(&old).copied().collect(), old.difference(&new).copied().collect()))
    }
}

impl<M: Memory> Objects<'_, M> {
    pub fn has_task_lists(&self) -> bool {
        self.since(14)
    }

    pub fn interpreter_of(&self, thread: u64) -> Option<u64> {
        self.word(thread, self.asyncio.runtime.layout.thread_interpreter)
    }

    /// It takes long, so keep what it finds.
    pub fn weak_set(&self, interpreter: u64) -> Option<WeakSet> {
        let mut words = (0..INTERPRETER_WORDS).map_while(|index| self.word(interpreter, 8 * index));
        let globals = self.field(words.find_map(|modules| self.lookup(modules, MODULE))?, 0)?;
        let instance = SET_NAMES.into_iter().find_map(|name| self.lookup(globals, name))?;
        let address = self.attributes(instance)?.into_iter().find(|&value| self.kind(value) == Kind::Set)?;
        Some(WeakSet { address, slots: Vec::new(), spare: Vec::new(), len: 0 })
    }

    pub fn referent(&self, reference: u64) -> Option<u64> {
        self.field(reference, 0)
    }

    /// The newest task in a thread's list.
    pub fn newest_task(&self, thread: u64) -> Option<u64> {
        self.task_before(self.task_list(thread)?)
    }

    /// The next older one in the same list.
    pub fn older_task(&self, task: u64) -> Option<u64> {
        self.task_before(task.wrapping_add(self.asyncio.task_node.get()?))
    }

    pub(super) fn task_list(&self, thread: u64) -> Option<u64> {
        let is_ring = |offset: &u64| {
            let node = thread.wrapping_add(*offset);
            let leads_back =
                |there: u64, back: u64| self.word(node, there).and_then(|next| self.word(next, back)) == Some(node);
            leads_back(0, 8) && leads_back(8, 0)
        };
        let known = &self.asyncio.thread_tasks;
        known.set(known.get().or_else(|| THREAD_TASKS.step_by(8).find(is_ring)));
        Some(thread.wrapping_add(known.get()?))
    }

    fn task_before(&self, node: u64) -> Option<u64> {
        let before = self.word(node, 8u64).filter(|&before| before != node)?;
        let fits = |offset: &u64| self.kind(before.wrapping_sub(*offset)) == Kind::Task(offset - NODE_AFTER_WAITER);
        let known = &self.asyncio.task_node;
        known.set(known.get().or_else(|| TASK_NODES.step_by(8).find(fits)));
        known.get().filter(fits).map(|offset| before.wrapping_sub(offset))
    }
}
