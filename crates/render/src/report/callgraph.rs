//! Each function between its callers and its callees.

use std::cmp::Reverse;
use std::io::{self, Write};

use profile::{CallTree, Cost, FunctionId, Table, Weight};

use super::Options;
use crate::figures::counted;
use crate::labels::{self, Labels};
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

/// A call is shown if it has this part of the share that a function needs.
const CALL_FACTOR: u64 = 5;

/// The other ends of a function's calls, heaviest first.
#[derive(Clone, Default)]
pub struct Neighbours {
    pub callers: Vec<(FunctionId, Weight)>,
    pub callees: Vec<(FunctionId, Weight)>,
}

pub fn neighbours(tree: &CallTree) -> Table<FunctionId, Neighbours> {
    let mut calls = tree.calls();
    calls.sort_by_key(|(_, cost)| Reverse(cost.total.value));
    let mut neighbours = tree.profile.functions.map(|_| Neighbours::default());
    for (call, cost) in calls {
        neighbours[call.callee].callers.push((call.caller, cost.total));
        neighbours[call.caller].callees.push((call.callee, cost.total));
    }
    neighbours
}

pub fn functions(tree: &CallTree, options: &Options) -> Vec<(FunctionId, Cost)> {
    let mut functions = tree.functions();
    functions.sort_by_key(|(_, cost)| Reverse(options.sort.key(cost)));
    functions
}

pub fn write(tree: &CallTree, options: &Options, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let (profile, whole) = (tree.profile, tree.whole);
    let (labels, neighbours, functions) = (Labels::new(profile), neighbours(tree), functions(tree, options));
    let shown = options.shown(functions.iter().map(|(_, cost)| cost), whole);
    let least = options.least(whole) / CALL_FACTOR;
    let mut grid = Grid::new([
        Column::share("Total"),
        Column::amount(tree.profile.metric).optional(),
        Column::share("Self"),
        Column::text("Function"),
        Column::path("Where"),
    ]);
    let add_calls = |grid: &mut Grid, calls: &[(FunctionId, Weight)], relation: &str, noun: &str| {
        let (heavy, light) = calls.split_at(calls.partition_point(|(_, weight)| weight.value >= least));
        for &(other, weight) in heavy {
            let name = Text::faint(relation).then(cells::name(&profile.functions[other]));
            let home = Text::faint(labels.home(other));
            grid.row([cells::share(weight, tree), cells::amount(weight, tree), Text::default(), name, home]);
        }
        if !light.is_empty() {
            let remark = Text::faint(relation).and(counted(light.len() as u64, noun), Paint::Faint);
            grid.row([Text::default(), Text::default(), Text::default(), remark]);
        }
    };
    for (index, &(id, Cost { own, total })) in functions[..shown].iter().enumerate() {
        if index > 0 {
            grid.across(Text::default());
        }
        add_calls(&mut grid, &neighbours[id].callers, "   from ", "minor caller");
        let (name, home) = (Text::strong(labels::function(&profile.functions[id])), Text::plain(labels.home(id)));
        grid.row([cells::share(total, tree), cells::amount(total, tree), cells::share(own, tree), name, home]);
        add_calls(&mut grid, &neighbours[id].callees, "  calls ", "minor callee");
    }
    if shown < functions.len() {
        grid.across(Text::default());
        let rest = counted((functions.len() - shown) as u64, "more function");
        grid.across(Text::faint(format!("{rest}; --all shows them")));
    }
    grid.write(style, out)
}
