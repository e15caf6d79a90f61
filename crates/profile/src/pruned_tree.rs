//! The call tree by function, top down or bottom up, pruned to what is worth reading.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Roots first, with their callees below them.
    TopDown,
    /// Leaves first, with their callers below them.
    BottomUp,
}

/// One line of a pruned tree. Its children follow it, heaviest first, one level deeper.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    pub function: FunctionId,
    pub depth: usize,
    /// Bottom up, `total` is the part of the leaf's self weight that came by this path, and only leaves have `own`.
    pub cost: Cost,
    /// The function called itself here. Such calls are merged into one branch.
    pub recursive: bool,
}

/// A node of the tree of functions.
struct Node {
    function: FunctionId,
    parent: Option<usize>,
    children: Vec<usize>,
    cost: Cost,
    recursive: bool,
}

/// A branch that is still to be listed, and the nodes that it stands for, with the weight that each brings.
struct Pending {
    branch: Branch,
    members: Vec<(usize, Weight)>,
}

impl CallTree<'_> {
    /// The branches that have at least `least` and lie within `levels` of the top, depth first.
    pub fn pruned_tree(&self, direction: Direction, least: u64, levels: usize) -> Vec<Branch> {
        let nodes = self.function_nodes();
        let tops = nodes.iter().enumerate().filter_map(|(index, node)| match direction {
            Direction::TopDown => node.parent.is_none().then_some((index, node.cost.total)),
            Direction::BottomUp => (node.cost.own != Weight::default()).then_some((index, node.cost.own)),
        });
        let mut pending = group(&nodes, tops, 0, least);
        let mut branches = Vec::new();
        while let Some(Pending { mut branch, members }) = pending.pop() {
            if direction == Direction::TopDown || branch.depth == 0 {
                branch.cost.own = members.iter().map(|&(node, _)| nodes[node].cost.own).sum();
            }
            branches.push(branch);
            let depth = branch.depth + 1;
            if depth >= levels {
                continue;
            }
            pending.extend(match direction {
                Direction::TopDown => {
                    let callees = members.iter().flat_map(|&(node, _)| &nodes[node].children);
                    group(&nodes, callees.map(|&callee| (callee, nodes[callee].cost.total)), depth, least)
                }
                Direction::BottomUp => {
                    let callers = members.iter().filter_map(|&(node, weight)| Some((nodes[node].parent?, weight)));
                    group(&nodes, callers, depth, least)
                }
            });
        }
        branches
    }

    fn function_nodes(&self) -> Vec<Node> {
        let mut nodes: Vec<Node> = Vec::new();
        let mut known = FxHashMap::default();
        let mut node_of = self.profile.stacks.map(|_| 0);
        for (id, stack) in self.profile.stacks.iter().filter(|&(id, _)| self.cost(id).total != Weight::default()) {
            let function = self.profile.frames[stack.frame].function;
            let parent = stack.parent.map(|parent| node_of[parent]);
            let recursion = parent.filter(|&parent| nodes[parent].function == function);
            let index = recursion.unwrap_or_else(|| *known.entry((parent, function)).or_insert(nodes.len()));
            if index == nodes.len() {
                nodes.push(Node { function, parent, children: Vec::new(), cost: Cost::default(), recursive: false });
                parent.into_iter().for_each(|parent| nodes[parent].children.push(index));
            }
            let node = &mut nodes[index];
            node.cost.own += self.cost(id).own;
            match recursion {
                Some(_) => node.recursive = true,
                None => node.cost.total += self.cost(id).total,
            }
            node_of[id] = index;
        }
        nodes
    }
}

/// One branch for each function among `members`, lightest first.
fn group(nodes: &[Node], members: impl Iterator<Item = (usize, Weight)>, depth: usize, least: u64) -> Vec<Pending> {
    let mut groups = FxHashMap::<FunctionId, Pending>::default();
    for (index, weight) in members {
        let Node { function, recursive, .. } = nodes[index];
        let branch = Branch { function, depth, cost: Cost::default(), recursive };
        let group = groups.entry(function).or_insert(Pending { branch, members: Vec::new() });
        group.branch.cost.total += weight;
        group.branch.recursive |= recursive;
        group.members.push((index, weight));
    }
    let mut groups: Vec<_> = groups.into_values().filter(|group| group.branch.cost.total.value >= least).collect();
    groups.sort_unstable_by_key(|group| (group.branch.cost.total.value, Reverse(group.branch.function)));
    groups
}
