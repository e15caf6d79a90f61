//! `report`: self and total time as a table, a tree or a call graph.

mod callgraph;
mod compiled;
mod flat;
pub(crate) mod imbalance;
pub mod json;
mod operations;
mod rows;
pub(crate) mod stalls;
mod tree;
mod units;
pub(crate) mod waits;
mod why;

use std::borrow::Cow;
use std::io::{self, Write};

use profile::{Branch, CallTree, Cost, Direction, Profile, Weight};

use crate::headline::headline;
use crate::labels::Labels;
use crate::memory::untouched;
use crate::terminal::Style;
use crate::trust;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    #[default]
    Function,
    Line,
    Operation,
    Module,
    Layer,
    Thread,
    Process,
    Rank,
    Region,
    Task,
}

impl By {
    pub const NAMED: &[(&str, Self)] = &[
        ("function", Self::Function),
        ("line", Self::Line),
        ("operation", Self::Operation),
        ("module", Self::Module),
        ("layer", Self::Layer),
        ("thread", Self::Thread),
        ("process", Self::Process),
        ("rank", Self::Rank),
        ("region", Self::Region),
        ("task", Self::Task),
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Flat,
    Tree(Direction),
    CallGraph,
    /// Each function over the ranks.
    Imbalance,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Own,
    Total,
}

impl Sort {
    pub const NAMED: &[(&str, Self)] = &[("self", Self::Own), ("total", Self::Total)];

    fn key(self, cost: &Cost) -> (u64, u64) {
        match self {
            Self::Own => (cost.own.value, cost.total.value),
            Self::Total => (cost.total.value, cost.own.value),
        }
    }
}

/// The default is a table of all functions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub shape: Shape,
    /// Trees and call graphs are always by function.
    pub by: By,
    pub sort: Sort,
    /// Rows with a smaller share of the time, from 0 to 1, are left out.
    pub least_share: f64,
    /// The most rows of a table, or functions of a call graph.
    pub limit: Option<usize>,
    /// The most levels of a tree.
    pub depth: Option<usize>,
}

impl Options {
    fn view<'a>(&self, profile: &'a Profile) -> Cow<'a, Profile> {
        if self.shape == Shape::Flat { untouched::without_frames(profile) } else { Cow::Borrowed(profile) }
    }

    fn least(&self, whole: Weight) -> u64 {
        (whole.value as f64 * self.least_share).ceil() as u64
    }

    /// How many of these sorted rows to show.
    fn shown<'a>(&self, costs: impl Iterator<Item = &'a Cost>, whole: Weight) -> usize {
        let heavy = costs.take_while(|cost| self.sort.key(cost).0 >= self.least(whole));
        heavy.take(self.limit.unwrap_or(usize::MAX)).count()
    }

    fn pruned_tree(&self, tree: &CallTree, direction: Direction) -> Vec<Branch> {
        tree.pruned_tree(direction, self.least(tree.whole), self.depth.unwrap_or(usize::MAX))
    }
}

/// `all` may have the samples of stalls beside those of its own metric.
pub fn write(all: &Profile, options: &Options, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let shown = all.of_metric(all.metric);
    let profile = &*options.view(&shown);
    let tree = CallTree::new(profile);
    headline(&tree, style).write(style, out)?;
    if tree.whole.value > 0 {
        waits::write(&profile.overall(), style, out)?;
        writeln!(out)?;
        match options.shape {
            Shape::Flat if matches!(options.by, By::Region | By::Task) => units::write(&tree, options, style, out),
            Shape::Flat => flat::write(&tree, options, style, out),
            Shape::Tree(direction) => tree::write(&tree, direction, options, style, out),
            Shape::CallGraph => callgraph::write(&tree, options, style, out),
            Shape::Imbalance => imbalance::write(profile, options, style, out),
        }?;
        waits::write_gil_holders(&tree, &Labels::new(profile), style, out)?;
        stalls::write(all, style, out)?;
        writeln!(out)?;
    }
    trust::write_notes(&tree, &trust::notes(&tree), style, out)
}
