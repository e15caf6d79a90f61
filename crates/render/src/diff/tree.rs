//! The call trees of two profiles as one, for a differential flame graph.

use std::cmp::Reverse;

use profile::compare::{Change, compare};
use profile::{CallTree, FunctionId, Weight};
use rustc_hash::FxHashMap;

/// Only so many of the heaviest nodes are kept, which bounds the page. The weight of the others stays in their callers.
const MOST_NODES: usize = 10_000;

pub struct Node {
    /// In each profile that has the path.
    pub functions: [Option<FunctionId>; 2],
    pub depth: usize,
    pub total: Change,
}

#[derive(Default)]
struct Branch {
    parent: Option<usize>,
    functions: [Option<FunctionId>; 2],
    weights: [Weight; 2],
}

impl Node {
    /// The side of the new profile, if that has it, and the function there.
    pub fn latest(&self) -> (usize, FunctionId) {
        [1, 0].into_iter().find_map(|side| Some((side, self.functions[side]?))).expect("a node comes from a profile")
    }
}

/// In preorder, and of two siblings the heavier first.
pub fn merged(trees: [&CallTree; 2]) -> Vec<Node> {
    let branches = branches(trees);
    let mut heaviest: Vec<_> = (0..branches.len()).collect();
    // The sort is stable, so a branch never comes before its parent.
    heaviest.sort_by_key(|&index| Reverse(branches[index].weights.iter().map(|weight| weight.value).sum::<u64>()));
    let mut children = FxHashMap::<Option<usize>, Vec<usize>>::default();
    for &index in heaviest.iter().take(MOST_NODES) {
        children.entry(branches[index].parent).or_default().push(index);
    }
    let below = |parent, depth| children.get(&parent).into_iter().flatten().rev().map(move |&index| (index, depth));
    let (mut nodes, mut pending): (_, Vec<_>) = (Vec::new(), below(None, 0).collect());
    while let Some((index, depth)) = pending.pop() {
        let Branch { functions, weights: [old, new], .. } = branches[index];
        nodes.push(Node { functions, depth, total: Change::between(trees, old, new) });
        pending.extend(below(Some(index), depth + 1));
    }
    nodes
}

/// One for each path of paired functions, parents first.
fn branches(trees: [&CallTree; 2]) -> Vec<Branch> {
    let pairs = compare(trees[0], trees[1]).pairs;
    let (mut branches, mut known) = (Vec::<Branch>::new(), FxHashMap::default());
    for (side, tree) in trees.into_iter().enumerate() {
        let profile = tree.profile;
        let mut branch_of = profile.stacks.map(|_| None);
        for (id, stack) in profile.stacks.iter().filter(|&(id, _)| tree.cost(id).total.value > 0) {
            let parent = stack.parent.and_then(|parent| branch_of[parent]);
            let function = profile.frames[stack.frame].function;
            let index = *known.entry((parent, pairs[side].get(&function))).or_insert_with(|| {
                branches.push(Branch { parent, ..Branch::default() });
                branches.len() - 1
            });
            branches[index].functions[side].get_or_insert(function);
            branches[index].weights[side] += tree.cost(id).total;
            branch_of[id] = Some(index);
        }
    }
    branches
}
