//! The call tree as text. Only forks are indented, so that a deep stack stays readable.

use std::io::{self, Write};

use profile::{Branch, CallTree, Direction};

use super::Options;
use crate::figures::counted;
use crate::labels::Labels;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

/// A longer run of only children is a deep recursion, of which both ends are enough.
const LONGEST_RUN: usize = 100;
const KEPT_AT_EACH_END: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Top,
    Only,
    Middle,
    Last,
}

pub fn write(
    tree: &CallTree,
    direction: Direction,
    options: &Options,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let labels = Labels::new(tree.profile);
    let branches = options.pruned_tree(tree, direction);
    let positions = positions(&branches);
    let (first, names) = match direction {
        Direction::TopDown => ("Total", "Function, then what it calls"),
        Direction::BottomUp => ("Self", "Function, then its callers"),
    };
    let mut grid = Grid::new([
        Column::share(first),
        Column::amount(tree.profile.metric).optional(),
        Column::share("Self"),
        Column::text(names),
    ]);
    // For each level above the current branch, what it adds to the margin of its descendants.
    let mut margins: Vec<&str> = Vec::new();
    let mut start = 0;
    for run in positions.chunk_by(|_, &next| next == Position::Only) {
        let branches = &branches[start..][..run.len()];
        margins.truncate(branches[0].depth);
        let (connector, continuation) = match run[0] {
            Position::Middle => ("├─ ", "│  "),
            Position::Last => ("└─ ", "   "),
            Position::Top | Position::Only => ("", ""),
        };
        if run[0] == Position::Top && start > 0 {
            grid.across(Text::default());
        }
        let margin = margins.concat();
        let elided = if run.len() > LONGEST_RUN { KEPT_AT_EACH_END..run.len() - KEPT_AT_EACH_END } else { 0..0 };
        for (index, branch) in branches.iter().enumerate() {
            let lead = || Text::faint(&margin).and(if index == 0 { connector } else { continuation }, Paint::Faint);
            if !elided.contains(&index) {
                let own = if direction == Direction::TopDown { branch.cost.own } else { Default::default() };
                let name = lead()
                    .then(cells::name(&tree.profile.functions[branch.function]))
                    .and(if branch.recursive { " (recursive)" } else { "" }, Paint::Faint)
                    .spaces(2)
                    .and(labels.home(branch.function), Paint::Faint);
                let total = branch.cost.total;
                grid.row([cells::share(total, tree), cells::amount(total, tree), cells::share(own, tree), name]);
            } else if index == elided.start {
                let remark = lead().and(format!("… {}", counted(elided.len() as u64, "more call")), Paint::Faint);
                grid.row([Text::default(), Text::default(), Text::default(), remark]);
            }
        }
        margins.push(continuation);
        margins.resize(branches[0].depth + run.len(), "");
        start += run.len();
    }
    grid.write(style, out)
}

fn positions(branches: &[Branch]) -> Vec<Position> {
    let mut positions = Vec::with_capacity(branches.len());
    // The latest branch at each depth of the current path.
    let mut path: Vec<usize> = Vec::new();
    for (index, branch) in branches.iter().enumerate() {
        let position = match path.get(branch.depth) {
            _ if branch.depth == 0 => Position::Top,
            Some(&sibling) => {
                positions[sibling] = Position::Middle;
                Position::Last
            }
            None => Position::Only,
        };
        positions.push(position);
        path.truncate(branch.depth);
        path.push(index);
    }
    positions
}
