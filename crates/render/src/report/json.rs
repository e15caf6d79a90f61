//! `report --json`. See [`crate::json`] before changing a name.

use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::{CallTree, Cost, Direction, FunctionId, ProcessId, Profile, Spread, Weight};
use serde::Serialize;

use super::compiled::{self, Modes};
use super::rows::{Subject, Untouched, groups, hosts, rows};
use super::why::Why;
use super::{By, Options, Shape, callgraph, imbalance, stalls, units};
use crate::json::{self, Amount, Function, Overview, Quantity};
use crate::labels::Place;
use crate::source::Sources;

#[derive(Serialize)]
struct Report<'a> {
    by: &'static str,
    #[serde(flatten)]
    overview: Overview<'a>,
    rows: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stalls: Vec<stalls::Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    about: About<'a>,
    #[serde(rename = "self")]
    own: Amount,
    total: Amount,
    #[serde(skip_serializing_if = "Option::is_none")]
    causes_ns: Option<BTreeMap<&'static str, u64>>,
}

impl<'a> Row<'a> {
    fn new(about: About<'a>, cost: Cost, tree: &CallTree) -> Self {
        Self { about, own: Amount::of(cost.own, tree), total: Amount::of(cost.total, tree), causes_ns: None }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum About<'a> {
    Function {
        function: Function<'a>,
    },
    Line {
        file: Option<&'a str>,
        line: Option<u32>,
        text: Option<String>,
        function: Function<'a>,
        #[serde(flatten)]
        modes: Option<Modes>,
    },
    Operation {
        name: String,
        library: Option<String>,
    },
    Module {
        name: &'a str,
        path: Option<&'a str>,
    },
    Layer {
        layer: &'static str,
    },
    Thread {
        tid: u32,
        name: &'a str,
        process: Process<'a>,
    },
    Process {
        process: Process<'a>,
    },
    Rank {
        rank: Option<u32>,
        host: &'a str,
        mpi_wait_ns: u64,
    },
    Unit(units::About<'a>),
    Branch {
        depth: usize,
        recursive: bool,
        function: Function<'a>,
    },
    Calls {
        function: Function<'a>,
        callers: Vec<Call<'a>>,
        callees: Vec<Call<'a>>,
    },
}

#[derive(Serialize)]
struct Process<'a> {
    pid: u32,
    executable: &'a str,
    command: &'a [String],
    title: Option<&'a str>,
    host: &'a str,
    rank: Option<u32>,
}

#[derive(Serialize)]
struct Call<'a> {
    function: Function<'a>,
    total: Amount,
}

#[derive(Serialize)]
struct Balance<'a> {
    #[serde(flatten)]
    overview: Overview<'a>,
    ranks: u32,
    all: OverRanks,
    mpi_wait: OverRanks,
    rows: Vec<BalanceRow<'a>>,
}

#[derive(Serialize)]
struct BalanceRow<'a> {
    function: Function<'a>,
    #[serde(rename = "self")]
    own: OverRanks,
    total: OverRanks,
}

#[derive(Serialize)]
struct OverRanks {
    #[serde(flatten)]
    min: Quantity,
    #[serde(flatten)]
    mean: Quantity,
    #[serde(flatten)]
    max: Quantity,
    max_rank: Option<u32>,
}

/// `all` may have the samples of stalls beside those of its own metric.
pub fn write(all: &Profile, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let shown = all.of_metric(all.metric);
    let profile = &*options.view(&shown);
    let tree = CallTree::new(profile);
    let (kind, by, rows) = match options.shape {
        Shape::Flat if matches!(options.by, By::Region | By::Task) => ("table", options.by, units(&tree, options)),
        Shape::Flat => ("table", options.by, table(&tree, options)),
        Shape::Tree(way @ Direction::TopDown) => ("tree", By::Function, branches(&tree, way, options)),
        Shape::Tree(way @ Direction::BottomUp) => ("bottom_up", By::Function, branches(&tree, way, options)),
        Shape::CallGraph => ("callgraph", By::Function, calls(&tree, options)),
        Shape::Imbalance => return write_imbalance(&tree, options, out),
    };
    let by = By::NAMED.iter().find(|&&(_, named)| named == by).map_or("", |&(name, _)| name);
    json::write(kind, Report { by, overview: Overview::of(&tree), rows, stalls: stalls::json(all) }, out)
}

fn write_imbalance(tree: &CallTree, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let (found, unit) = (tree.profile.imbalance(), tree.profile.unit());
    let over_ranks = |spread: &Spread| OverRanks {
        min: Quantity::new("min", found.least(spread), unit),
        mean: Quantity::new("mean", found.mean(spread), unit),
        max: Quantity::new("max", spread.most, unit),
        max_rank: (spread.most > 0).then_some(spread.slowest),
    };
    let rows = imbalance::rows(&found, options).0.into_iter().map(|(id, [own, total])| BalanceRow {
        function: Function::of(tree.profile, id),
        own: over_ranks(&own),
        total: over_ranks(&total),
    });
    let (all, mpi_wait) = (over_ranks(&found.whole), over_ranks(&found.mpi_wait));
    let overview = Overview::of(tree);
    json::write("imbalance", Balance { overview, ranks: found.ranks, all, mpi_wait, rows: rows.collect() }, out)
}

fn table<'a>(tree: &CallTree<'a>, options: &Options) -> Vec<Row<'a>> {
    let profile = tree.profile;
    let sources = Sources::new(profile);
    let modes = compiled::by_line(tree);
    let (groups, hosts) = (groups(profile, options.by), hosts(profile));
    let why = Why::new(profile, options.by);
    let about = |subject| match subject {
        Subject::Function(id) if options.by == By::Module => {
            About::Module { name: &profile.functions[id].name, path: None }
        }
        Subject::Function(id) => About::Function { function: Function::of(profile, id) },
        Subject::Line(place @ Place::Line(file, line), id) => About::Line {
            modes: modes.get(&place).copied(),
            file: Some(&profile.files[file].path),
            line: Some(line),
            text: sources.line(file, line).map(String::from),
            function: Function::of(profile, id),
        },
        Subject::Line(Place::Function(_), id) => {
            About::Line { file: None, line: None, text: None, function: Function::of(profile, id), modes: None }
        }
        Subject::Operation(doing) => {
            let (name, library) = why.words(doing);
            About::Operation { name: name.into(), library: library.map(String::from) }
        }
        Subject::Module(id) => {
            About::Module { name: profile.modules[id].name(), path: Some(&profile.modules[id].path) }
        }
        Subject::File(id) => About::Module { name: profile.files[id].name(), path: Some(&profile.files[id].path) },
        Subject::Layer(layer) => About::Layer { layer: json::layer(layer) },
        Subject::Thread(id) => {
            let thread = &profile.tracks[id];
            About::Thread { tid: thread.tid, name: &thread.name, process: process(profile, thread.process) }
        }
        Subject::Process(id) => About::Process { process: process(profile, id) },
        Subject::Rank(rank) => About::Rank { rank, host: hosts[&rank], mpi_wait_ns: groups[&subject].mpi_wait_ns },
    };
    let rows = rows(tree, options);
    let shown = options.shown(rows.iter().map(|(_, cost)| cost), tree.whole);
    let untouched = Untouched::of(profile, options);
    let row = |&(subject, cost): &(Subject, Cost)| {
        let mut row = Row::new(about(subject), cost, tree);
        let causes = why.get(subject).map(|causes| causes.largest());
        row.causes_ns = causes.map(|causes| causes.into_iter().map(|(cause, ns)| (cause.name(), ns)).collect());
        if profile.metric.is_heap() {
            let Cost { own, total } = untouched.get(subject);
            (row.own.untouched_bytes, row.total.untouched_bytes) = (Some(own.value), Some(total.value));
        }
        row
    };
    rows[..shown].iter().map(row).collect()
}

fn units<'a>(tree: &CallTree<'a>, options: &Options) -> Vec<Row<'a>> {
    let (units, sources) = (units::units(tree.profile, options), Sources::new(tree.profile));
    let shown = units.iter().take(options.shown(units.iter().map(|(_, unit)| &unit.cost), tree.whole));
    shown.map(|(name, unit)| Row::new(About::Unit(unit.about(name, tree, &sources)), unit.cost, tree)).collect()
}

fn process(profile: &Profile, id: ProcessId) -> Process<'_> {
    let profile::Process { run, pid, executable, command, title, .. } = &profile.processes[id];
    let run = &profile.runs[*run];
    Process { pid: *pid, executable, command, title: title.as_deref(), host: &run.host, rank: profile.rank_of(id) }
}

fn branches<'a>(tree: &CallTree<'a>, direction: Direction, options: &Options) -> Vec<Row<'a>> {
    let rows = options.pruned_tree(tree, direction).into_iter().map(|branch| {
        let function = Function::of(tree.profile, branch.function);
        Row::new(About::Branch { depth: branch.depth, recursive: branch.recursive, function }, branch.cost, tree)
    });
    rows.collect()
}

fn calls<'a>(tree: &CallTree<'a>, options: &Options) -> Vec<Row<'a>> {
    let (neighbours, functions) = (callgraph::neighbours(tree), callgraph::functions(tree, options));
    let list = |calls: &[(FunctionId, Weight)]| {
        let call = |&(id, weight)| Call { function: Function::of(tree.profile, id), total: Amount::of(weight, tree) };
        calls.iter().map(call).collect()
    };
    let shown = options.shown(functions.iter().map(|(_, cost)| cost), tree.whole);
    let rows = functions[..shown].iter().map(|&(id, cost)| {
        let (callers, callees) = (list(&neighbours[id].callers), list(&neighbours[id].callees));
        Row::new(About::Calls { function: Function::of(tree.profile, id), callers, callees }, cost, tree)
    });
    rows.collect()
}
