//! The self and total weight of anything that a stack node can be said to belong to.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::*;

/// The stacks of a profile with their costs. Build it once and ask it many questions; each takes one pass.
pub struct CallTree<'a> {
    pub profile: &'a Profile,
    pub whole: Weight,
    costs: Table<StackId, Cost>,
    /// The stacks that have weight in or below them, depth first, each with its depth.
    order: Vec<(StackId, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Call {
    pub caller: FunctionId,
    pub callee: FunctionId,
}

impl<'a> CallTree<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self::of_samples(profile, |_| true)
    }

    pub fn of_samples(profile: &'a Profile, wanted: impl Fn(&Sample) -> bool) -> Self {
        Self::of_these(profile, profile.shown_samples().filter(|sample| wanted(sample)))
    }

    /// The samples may be of any one metric.
    pub fn of_these(profile: &'a Profile, samples: impl IntoIterator<Item = &'a Sample>) -> Self {
        let mut costs = profile.stacks.map(|_| Cost::default());
        for sample in samples {
            costs[sample.stack].own += Weight::of(sample);
        }
        let mut whole = Weight::default();
        for (id, stack) in profile.stacks.iter().rev() {
            let Cost { own, mut total } = costs[id];
            total += own;
            costs[id].total = total;
            *stack.parent.map_or(&mut whole, |parent| &mut costs[parent].total) += total;
        }
        let order = depth_first(profile, |stack| costs[stack].total != Weight::default());
        Self { profile, whole, costs, order }
    }

    /// The 95% margin of error of a part's share of the whole, from 0 to 1.
    pub fn margin_of(&self, part: Weight) -> f64 {
        part.margin_in(self.whole, self.profile.metric)
    }

    pub fn cost(&self, stack: StackId) -> Cost {
        self.costs[stack]
    }

    /// The stacks in which samples end, with their weight.
    pub fn leaves(&self) -> impl Iterator<Item = (StackId, Weight)> + '_ {
        self.costs.iter().map(|(stack, cost)| (stack, cost.own)).filter(|&(_, own)| own != Weight::default())
    }

    /// The share of the whole, from 0 to 1, that ends in the stacks for which this holds.
    pub fn share_ending_in(&self, holds: impl Fn(StackId) -> bool) -> f64 {
        let chosen = self.leaves().filter(|&(stack, _)| holds(stack));
        chosen.map(|(_, weight)| weight).sum::<Weight>().share_of(self.whole)
    }

    /// The cost of each key that has any, by falling self weight, then total weight.
    pub fn by_stack<K: Copy + Ord + Hash>(&self, key_of: impl Fn(StackId) -> Option<K>) -> Vec<(K, Cost)> {
        let mut row_of = FxHashMap::default();
        let mut rows: Vec<(K, Cost)> = Vec::new();
        let mut is_open: Vec<bool> = Vec::new();
        // The rows of the keys on the path to the current node, each with the depth at which it first appears.
        let mut open: Vec<(usize, u32)> = Vec::new();
        for &(stack, depth) in &self.order {
            while let Some((row, _)) = open.pop_if(|&mut (_, opened_at)| opened_at >= depth) {
                is_open[row] = false;
            }
            let Some(key) = key_of(stack) else { continue };
            let row = *row_of.entry(key).or_insert_with(|| {
                rows.push((key, Cost::default()));
                is_open.push(false);
                rows.len() - 1
            });
            rows[row].1.own += self.costs[stack].own;
            if !std::mem::replace(&mut is_open[row], true) {
                rows[row].1.total += self.costs[stack].total;
                open.push((row, depth));
            }
        }
        rows.sort_unstable_by_key(|&(key, cost)| (Reverse((cost.own.value, cost.total.value)), key));
        rows
    }

    pub fn by_frame<K: Copy + Ord + Hash>(&self, key_of: impl Fn(&Frame) -> Option<K>) -> Vec<(K, Cost)> {
        let keys = self.profile.frames.map(key_of);
        self.by_stack(|stack| keys[self.profile.stacks[stack].frame])
    }

    pub fn functions(&self) -> Vec<(FunctionId, Cost)> {
        self.by_frame(|frame| Some(frame.function))
    }

    /// The edges of the call graph. `total` is the weight of the samples that have the call on their stack.
    pub fn calls(&self) -> Vec<(Call, Cost)> {
        let Profile { stacks, frames, .. } = self.profile;
        let function = |stack: StackId| frames[stacks[stack].frame].function;
        self.by_stack(|stack| Some(Call { caller: function(stacks[stack].parent?), callee: function(stack) }))
    }
}

impl Profile {
    /// For each stack, the frame nearest to its leaf that is `wanted`.
    pub fn innermost(&self, wanted: impl Fn(&Frame) -> bool) -> Table<StackId, Option<FrameId>> {
        let wanted = self.frames.map(wanted);
        let mut found: Table<StackId, Option<FrameId>> = Table::default();
        for &Stack { parent, frame } in self.stacks.rows() {
            found.push(if wanted[frame] { Some(frame) } else { parent.and_then(|parent| found[parent]) });
        }
        found
    }

    /// For each stack, the frame nearest to its leaf that is code and not a state.
    pub fn innermost_code(&self) -> Table<StackId, Option<FrameId>> {
        self.innermost(|frame| !self.functions[frame.function].is_state())
    }

    /// For each stack, the frame whose own machine code was running: the one that a sample's address lies in.
    pub fn running_frames(&self) -> Table<StackId, Option<FrameId>> {
        self.innermost(|frame| !self.functions[frame.function].is_state() && !frame.flags.contains(FrameFlags::INLINED))
    }

    /// The layer of the stack's leaf.
    pub fn leaf_layer(&self, stack: StackId) -> Layer {
        self.function_of(self.stacks[stack].frame).layer
    }
}

/// `live` must hold for the parent of every stack for which it holds.
fn depth_first(profile: &Profile, live: impl Fn(StackId) -> bool) -> Vec<(StackId, u32)> {
    let stacks = || profile.stacks.iter().filter(|&(id, _)| live(id));
    let mut sizes = profile.stacks.map(|_| 1u32);
    for (id, stack) in stacks().rev() {
        if let Some(parent) = stack.parent {
            sizes[parent] += sizes[id];
        }
    }
    // Each node claims a range as long as its subtree from its parent's, and hands out the rest to its children.
    let mut order = vec![(StackId(0), 0); stacks().count()];
    let mut next_child = profile.stacks.map(|_| (0u32, 0u32));
    let mut next_root = (0, 0);
    for (id, stack) in stacks() {
        let next = stack.parent.map_or(&mut next_root, |parent| &mut next_child[parent]);
        let (position, depth) = *next;
        next.0 += sizes[id];
        order[position as usize] = (id, depth);
        next_child[id] = (position + 1, depth + 1);
    }
    order
}
