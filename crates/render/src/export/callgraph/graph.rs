//! The functions and calls worth drawing, and how each one looks.
//!
//! Pruning keeps the graph connected: a call that passes through functions that were left out joins the nearest that
//! were kept, and a light call stays if it is the best way to reach its callee from the root.

use std::cmp::Reverse;

use profile::{CallTree, Cost, FunctionId, Layer, Profile, StackId, Table};
use rustc_hash::FxHashSet;

use crate::captions;
use crate::export::palette::{self, Color};
use crate::figures;
use crate::labels::Labels;

const MAX_FUNCTIONS: usize = 60;
const MAX_CALLS: usize = 120;
const MAX_CALLERS: usize = 6;
const LIGHTEST_FUNCTION: f64 = 0.005;
const LIGHTEST_CALL: f32 = 0.003;
const LONGEST_LINE: usize = 48;
const LONGEST_TOOLTIP: usize = 1000;
const ROOT: usize = 0;
pub const DETAIL_FONT_SIZE: f32 = 10.0;

pub struct Graph {
    /// The root comes first, and reaches every other.
    pub nodes: Vec<Node>,
    /// Heaviest first.
    pub edges: Vec<Edge>,
}

pub struct Node {
    pub name: String,
    pub details: Vec<String>,
    pub tooltip: String,
    pub font_size: f32,
    pub fill: Color,
    pub border: Color,
}

pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub label: String,
    /// Of the whole.
    pub fraction: f32,
    /// Some of it passes through functions that were left out.
    pub indirect: bool,
}

impl Edge {
    pub fn width(&self) -> f32 {
        0.7 + 5.0 * self.fraction
    }

    pub fn color(&self) -> Color {
        palette::of(Layer::Other).mixed(palette::INK, 0.15 + 0.6 * self.fraction.sqrt())
    }
}

impl Graph {
    pub fn new(profile: &Profile) -> Self {
        let tree = CallTree::new(profile);
        let functions = tree.functions();
        let kept = worth_drawing(functions.clone(), tree.whole.value);
        let hottest = functions.first().map_or(0, |(_, cost)| cost.own.value);

        let labels = Labels::new(profile);
        let mut nodes = vec![root(profile, &kept, functions.len())];
        let mut node_of = profile.functions.map(|_| None);
        for (id, cost) in kept {
            node_of[id] = Some(nodes.len());
            nodes.push(function_node(&tree, &labels, id, cost, hottest));
        }
        Self { edges: prune(calls(&tree, &node_of), nodes.len()), nodes }
    }
}

/// `functions` come by falling self weight. The first get half of the places, so that a long chain of callers cannot
/// crowd them out.
fn worth_drawing(mut functions: Vec<(FunctionId, Cost)>, total: u64) -> Vec<(FunctionId, Cost)> {
    let least = ((total as f64 * LIGHTEST_FUNCTION) as u64).max(1);
    let hot = functions.iter().take(MAX_FUNCTIONS / 2).take_while(|(_, cost)| cost.own.value >= least).count();
    functions[hot..].sort_by_key(|(_, cost)| Reverse(cost.total.value));
    let heavy = functions.iter().take_while(|(_, cost)| cost.total.value >= least).count();
    // In a flat profile no leaf passes the bar, and the heaviest are still better than none.
    functions.truncate(if hot == 0 { MAX_FUNCTIONS } else { heavy.min(MAX_FUNCTIONS) });
    functions
}

fn root(profile: &Profile, kept: &[(FunctionId, Cost)], functions: usize) -> Node {
    let title = captions::title(profile);
    let shown = captions::share(kept.iter().map(|(_, cost)| cost.own.value).sum(), profile.total(), profile.unit());
    let functions = figures::counted(functions as u64, "function");
    Node {
        name: captions::shortened(&title, LONGEST_LINE),
        details: vec![captions::summary(profile), format!("{} of {functions}, with {shown}", kept.len())],
        tooltip: title,
        font_size: 14.0,
        fill: palette::PAPER,
        border: palette::MUTED,
    }
}

fn function_node(tree: &CallTree, labels: &Labels, id: FunctionId, cost: Cost, hottest: u64) -> Node {
    let function = &tree.profile.functions[id];
    let (home, own, total) = (captions::shortened(&labels.home(id), LONGEST_LINE), cost.own.value, cost.total.value);
    let place = (!home.is_empty()).then(|| format!("{home} · {}", function.layer.name()));
    let own_line = (own > 0).then(|| format!("self {}", captions::share(own, tree.whole.value, tree.profile.unit())));
    let total_line =
        (total > own).then(|| format!("total {}", captions::share(total, tree.whole.value, tree.profile.unit())));
    // The square root makes the name's area grow as the self weight does.
    let heat = (own as f32 / hottest.max(1) as f32).sqrt();
    let color = palette::of(function.layer);
    Node {
        name: captions::shortened(&function.name, LONGEST_LINE),
        details: [place, own_line, total_line].into_iter().flatten().collect(),
        tooltip: captions::shortened(function.full_name.as_ref().unwrap_or(&function.name), LONGEST_TOOLTIP),
        font_size: 12.0 + (18.0 * heat).round(),
        fill: color.mixed(palette::PAPER, 0.75 * (1.0 - heat)),
        border: color.mixed(palette::INK, 0.25),
    }
}

/// Every call from one kept function to the next, heaviest first.
fn calls(tree: &CallTree, node_of: &Table<FunctionId, Option<usize>>) -> Vec<Edge> {
    let profile = tree.profile;
    let nearest_kept = profile.innermost(|frame| node_of[frame.function].is_some());
    let node = |stack: StackId| node_of[profile.frames[profile.stacks[stack].frame].function];
    let ends = |stack: StackId| {
        let caller = profile.stacks[stack].parent.and_then(|parent| nearest_kept[parent]);
        Some((caller.and_then(|frame| node_of[profile.frames[frame].function]).unwrap_or(ROOT), node(stack)?))
    };
    let after_gap = |&stack: &StackId| {
        tree.cost(stack).total.value > 0 && profile.stacks[stack].parent.is_some_and(|parent| node(parent).is_none())
    };
    let indirect: FxHashSet<_> = profile.stacks.iter().map(|(id, _)| id).filter(after_gap).filter_map(ends).collect();

    let mut calls = tree.by_stack(ends);
    calls.sort_by_key(|(_, cost)| Reverse(cost.total.value));
    let edge = |((from, to), Cost { total, .. })| {
        let (label, fraction) = (profile.unit().format(total.value), total.share_of(tree.whole) as f32);
        Edge { from, to, label, fraction, indirect: indirect.contains(&(from, to)) }
    };
    calls.into_iter().map(edge).collect()
}

fn prune(edges: Vec<Edge>, nodes: usize) -> Vec<Edge> {
    let (mut keep, mut callers) = (vec![false; edges.len()], vec![0; nodes]);
    for (edge, keep) in edges.iter().zip(&mut keep).take(MAX_CALLS) {
        callers[edge.to] += 1;
        *keep = edge.fraction >= LIGHTEST_CALL && callers[edge.to] <= MAX_CALLERS;
    }
    let mut reached = vec![false; nodes];
    reached[ROOT] = true;
    while let Some(index) = edges.iter().position(|edge| reached[edge.from] && !reached[edge.to]) {
        (keep[index], reached[edges[index].to]) = (true, true);
    }
    edges.into_iter().zip(keep).filter_map(|(edge, keep)| keep.then_some(edge)).collect()
}
