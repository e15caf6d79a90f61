//! `report --json`. See [`crate::json`] before changing a name.

use std::io::{self, Write};

use profile::{CallTree, Cost, Direction, FunctionId, ProcessId, Profile, Spread, Weight};
use serde::Serialize;

use super::compiled::{self, Modes};
use super::rows::{Subject, groups, hosts, rows};
use super::{By, Options, Shape, callgraph, imbalance};
use crate::json::{self, Function, Overview, Time};
use crate::labels::Place;
use crate::source::Sources;

#[derive(Serialize)]
struct Report<'a> {
    by: &'static str,
    #[serde(flatten)]
    overview: Overview<'a>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    about: About<'a>,
    #[serde(rename = "self")]
    own: Time,
    total: Time,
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
    host: &'a str,
    rank: Option<u32>,
}

#[derive(Serialize)]
struct Call<'a> {
    function: Function<'a>,
    total: Time,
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
    min_ns: u64,
    mean_ns: u64,
    max_ns: u64,
    max_rank: Option<u32>,
}

pub fn write(profile: &Profile, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let tree = CallTree::new(profile);
    let (kind, by, rows) = match options.shape {
        Shape::Flat => ("table", options.by, table(&tree, options)),
        Shape::Tree(way @ Direction::TopDown) => ("tree", By::Function, branches(&tree, way, options)),
        Shape::Tree(way @ Direction::BottomUp) => ("bottom_up", By::Function, branches(&tree, way, options)),
        Shape::CallGraph => ("callgraph", By::Function, calls(&tree, options)),
        Shape::Imbalance => return write_imbalance(&tree, options, out),
    };
    let by = By::NAMED.iter().find(|&&(_, named)| named == by).map_or("", |&(name, _)| name);
    let time = |weight| Time::of(weight, tree.whole);
    let rows = rows.into_iter().map(|(about, cost)| Row { about, own: time(cost.own), total: time(cost.total) });
    json::write(kind, Report { by, overview: Overview::of(&tree), rows: rows.collect() }, out)
}

fn write_imbalance(tree: &CallTree, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let found = tree.profile.imbalance();
    let over_ranks = |spread: &Spread| OverRanks {
        min_ns: found.least_ns(spread),
        mean_ns: found.mean_ns(spread),
        max_ns: spread.most_ns,
        max_rank: (spread.most_ns > 0).then_some(spread.slowest),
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

fn table<'a>(tree: &CallTree<'a>, options: &Options) -> Vec<(About<'a>, Cost)> {
    let profile = tree.profile;
    let sources = Sources::new(profile);
    let modes = compiled::by_line(tree);
    let (groups, hosts) = (groups(profile, options.by), hosts(profile));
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
        Subject::Module(id) => {
            About::Module { name: profile.modules[id].name(), path: Some(&profile.modules[id].path) }
        }
        Subject::File(id) => About::Module { name: profile.files[id].name(), path: Some(&profile.files[id].path) },
        Subject::Layer(layer) => About::Layer { layer: json::layer(layer) },
        Subject::Thread(id) => {
            let thread = &profile.threads[id];
            About::Thread { tid: thread.tid, name: &thread.name, process: process(profile, thread.process) }
        }
        Subject::Process(id) => About::Process { process: process(profile, id) },
        Subject::Rank(rank) => About::Rank { rank, host: hosts[&rank], mpi_wait_ns: groups[&subject].mpi_wait_ns },
    };
    let rows = rows(tree, options);
    let shown = options.shown(rows.iter().map(|(_, cost)| cost), tree.whole);
    rows[..shown].iter().map(|&(subject, cost)| (about(subject), cost)).collect()
}

fn process(profile: &Profile, id: ProcessId) -> Process<'_> {
    let profile::Process { run, pid, executable, command, .. } = &profile.processes[id];
    let run = &profile.runs[*run];
    Process { pid: *pid, executable, command, host: &run.host, rank: profile.rank_of(id) }
}

fn branches<'a>(tree: &CallTree<'a>, direction: Direction, options: &Options) -> Vec<(About<'a>, Cost)> {
    let rows = options.outline(tree, direction).into_iter().map(|branch| {
        let function = Function::of(tree.profile, branch.function);
        (About::Branch { depth: branch.depth, recursive: branch.recursive, function }, branch.cost)
    });
    rows.collect()
}

fn calls<'a>(tree: &CallTree<'a>, options: &Options) -> Vec<(About<'a>, Cost)> {
    let (neighbours, functions) = (callgraph::neighbours(tree), callgraph::functions(tree, options));
    let list = |calls: &[(FunctionId, Weight)]| {
        let call =
            |&(id, weight)| Call { function: Function::of(tree.profile, id), total: Time::of(weight, tree.whole) };
        calls.iter().map(call).collect()
    };
    let shown = options.shown(functions.iter().map(|(_, cost)| cost), tree.whole);
    let rows = functions[..shown].iter().map(|&(id, cost)| {
        let (callers, callees) = (list(&neighbours[id].callers), list(&neighbours[id].callees));
        (About::Calls { function: Function::of(tree.profile, id), callers, callees }, cost)
    });
    rows.collect()
}
