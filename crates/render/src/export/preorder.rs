//! The call tree as a list in which every subtree is one run of rows.

use std::hash::Hash;

use profile::{FrameId, FunctionId, Profile, StackId, Table};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Node<K> {
    pub key: K,
    pub parent: Option<usize>,
    /// One past the node's last descendant.
    pub end: usize,
    pub depth: usize,
    pub own: u64,
    pub total: u64,
    /// The samples that end here or below.
    pub samples: u64,
}

/// Only stacks that samples use are in it. Of two siblings, the heavier comes first.
pub struct Preorder<K> {
    pub nodes: Vec<Node<K>>,
    /// Where each used stack went.
    pub row_of: Table<StackId, Option<usize>>,
}

impl Preorder<FunctionId> {
    pub fn of_functions(profile: &Profile) -> Self {
        Self::new(profile, |frame| profile.frames[frame].function)
    }
}

impl Preorder<FrameId> {
    pub fn of_frames(profile: &Profile) -> Self {
        Self::new(profile, |frame| frame)
    }
}

impl<K: Copy + Eq + Hash> Preorder<K> {
    fn new(profile: &Profile, key: impl Fn(FrameId) -> K) -> Self {
        let (mut nodes, merged) = merge(profile, key);
        for sample in &profile.samples {
            let node = &mut nodes[merged[sample.stack].expect("a sample's stack is used")];
            node.own += sample.value;
            node.total += sample.value;
            node.samples += u64::from(sample.count);
        }
        let mut sizes = vec![1; nodes.len()];
        for index in (0..nodes.len()).rev() {
            if let Node { parent: Some(parent), total, samples, .. } = nodes[index] {
                nodes[parent].total += total;
                nodes[parent].samples += samples;
                sizes[parent] += sizes[index];
            }
        }

        // The sort is stable and no child outweighs its parent, so parents are still placed first.
        let mut by_weight: Vec<_> = (0..nodes.len()).collect();
        by_weight.sort_by_key(|&index| std::cmp::Reverse(nodes[index].total));
        let (mut rows, mut next_child_row, mut next_root_row) = (vec![0; nodes.len()], vec![0; nodes.len()], 0);
        let mut placed = nodes.clone();
        for index in by_weight {
            let node = nodes[index];
            let next = node.parent.map_or(&mut next_root_row, |parent| &mut next_child_row[parent]);
            let row = std::mem::replace(next, *next + sizes[index]);
            (rows[index], next_child_row[index]) = (row, row + 1);
            placed[row] = Node { parent: node.parent.map(|parent| rows[parent]), end: row + sizes[index], ..node };
        }
        Self { nodes: placed, row_of: merged.map(|index| index.map(|index| rows[index])) }
    }
}

/// One node for each distinct path of keys, parents first, and the node of each used stack.
fn merge<K: Copy + Eq + Hash>(
    profile: &Profile,
    key: impl Fn(FrameId) -> K,
) -> (Vec<Node<K>>, Table<StackId, Option<usize>>) {
    let mut used = profile.stacks.map(|_| false);
    profile.samples.iter().for_each(|sample| used[sample.stack] = true);
    for (id, stack) in profile.stacks.iter().rev() {
        if let Some(parent) = stack.parent {
            used[parent] |= used[id];
        }
    }

    let mut nodes = Vec::<Node<K>>::new();
    let mut known = FxHashMap::default();
    let mut merged = profile.stacks.map(|_| None);
    for (id, stack) in profile.stacks.iter().filter(|&(id, _)| used[id]) {
        let (parent, key) = (stack.parent.and_then(|parent| merged[parent]), key(stack.frame));
        merged[id] = Some(*known.entry((parent, key)).or_insert_with(|| {
            let depth = parent.map_or(0, |parent: usize| nodes[parent].depth + 1);
            nodes.push(Node { key, parent, end: 0, depth, own: 0, total: 0, samples: 0 });
            nodes.len() - 1
        }));
    }
    (nodes, merged)
}
