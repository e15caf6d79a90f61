//! One row for each function, line, module, layer, thread, process or rank.

use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::{CallTree, Cost, Metric, ProcessId, Profile, TrackTotal};
use rustc_hash::FxHashMap;

use super::compiled::{self, Modes};
use super::rows::{Subject, Untouched, groups, hosts, rows};
use super::why::Why;
use super::{By, Options};
use crate::figures::{bytes, counted, duration, percent};
use crate::labels::{self, Labels, Place};
use crate::reasons::causes_text;
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

pub fn write(tree: &CallTree, options: &Options, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let profile = tree.profile;
    let mut rows = rows(tree, options);
    let rest = rows.split_off(options.shown(rows.iter().map(|(_, cost)| cost), tree.whole));
    let has_total = !matches!(options.by, By::Thread | By::Process | By::Rank);
    let describer = Describer {
        profile,
        labels: Labels::new(profile),
        sources: Sources::new(profile),
        groups: groups(profile, options.by),
        hosts: hosts(profile),
        has_hosts: profile.runs.rows().windows(2).any(|pair| pair[0].host != pair[1].host),
        modes: if options.by == By::Line { compiled::by_line(tree) } else { FxHashMap::default() },
        why: Why::new(profile, options.by),
        by: options.by,
    };

    let amount = Column::amount(profile.metric);
    let amount = if has_total && profile.metric == Metric::Time { amount.optional() } else { amount };
    let figures = [Column::share(if has_total { "Self" } else { "Share" }), amount, Column::figure("Untouched")];
    let untouched = Untouched::of(profile, options);
    let mut grid = Grid::new(figures.into_iter().chain([Column::share("Total")]).chain(columns(options.by)));
    for (subject, Cost { own, total }) in rows {
        let total = if has_total { cells::share(total, tree) } else { Text::default() };
        let untouched = Some(untouched.get(subject).own.value).filter(|&value| value > 0).map(bytes);
        let figures =
            [cells::share(own, tree), cells::amount(own, tree), Text::plain(untouched.unwrap_or_default()), total];
        let why = describer.why.get(subject).map(|causes| causes_text(&causes, own.value, 2, 0.1));
        grid.row(figures.into_iter().chain(describer.cells(subject)).chain(why));
    }
    if !rest.is_empty() {
        let share = percent(rest.iter().map(|(_, cost)| cost.own).sum::<profile::Weight>().share_of(tree.whole));
        let rows = counted(rest.len() as u64, "more row");
        grid.across(Text::faint(format!("{share:>5} in {rows}; --all shows them")));
    }
    grid.write(style, out)
}

fn columns(by: By) -> Vec<Column> {
    let (layer, layers) = (Column::text("Layer").optional(), Column::text("Layers").optional());
    let (pid, host, rank) = (Column::figure("PID"), Column::text("Host"), Column::figure("Rank"));
    let mpi = Column::figure("Waiting in MPI");
    let why = Column::text("Why").optional();
    match by {
        By::Function => vec![layer, Column::text("Function"), Column::path("Where")],
        By::Line => vec![
            Column::figure("Compiled"),
            Column::path("Line"),
            Column::text("Function").optional(),
            Column::code("Code"),
            why,
        ],
        By::Operation => vec![Column::text("Operation"), Column::text("Library"), why],
        By::Module => vec![Column::text("Module"), Column::path("Folder").optional()],
        By::Layer => vec![Column::text("Layer")],
        By::Thread => vec![host, rank, pid, Column::figure("TID"), Column::text("Thread"), mpi, layers],
        By::Process => vec![host, rank, pid, Column::text("Command"), mpi, layers],
        By::Rank => vec![host, rank, mpi, layers],
        By::Region | By::Task => Vec::new(),
    }
}

struct Describer<'a> {
    profile: &'a Profile,
    labels: Labels<'a>,
    sources: Sources<'a>,
    groups: BTreeMap<Subject, TrackTotal>,
    hosts: FxHashMap<Option<u32>, &'a str>,
    /// Hosts are given only if there are several.
    has_hosts: bool,
    modes: FxHashMap<Place, Modes>,
    why: Why,
    by: By,
}

impl Describer<'_> {
    /// The cells under [`columns`].
    fn cells(&self, subject: Subject) -> Vec<Text> {
        let Self { profile, labels, .. } = self;
        let time = self.groups.get(&subject);
        let layers = || time.map(|time| cells::parts(&time.split, 3, 0.05)).unwrap_or_default();
        let mpi = || time.filter(|time| time.mpi_wait_ns > 0).map(mpi_wait).unwrap_or_default();
        let folder = |path: &str, name: &str| Text::faint(path.strip_suffix(name).unwrap_or(path));
        match subject {
            Subject::Function(id) if self.by == By::Module => vec![cells::name(&profile.functions[id])],
            Subject::Function(id) => {
                let function = &profile.functions[id];
                vec![cells::layer(function.layer), cells::name(function), Text::faint(labels.home(id))]
            }
            Subject::Line(place, function) => {
                let [name, text] = cells::name_and_text(&profile.functions[function], self.sources.text(place));
                let compiled = self.modes.get(&place).map(|modes| format!("{:.0}%", modes.compiled_share() * 100.0));
                vec![compiled.map(Text::plain).unwrap_or_default(), Text::plain(labels.place(place)), name, text]
            }
            Subject::Operation(doing) => {
                let (name, library) = self.why.words(doing);
                vec![Text::plain(name), Text::faint(labels::without_tags(library.unwrap_or_default()))]
            }
            Subject::Module(id) => {
                let module = &profile.modules[id];
                let member = profile.functions.rows().iter().find(|function| function.module == Some(id));
                let paint = member.map_or(Paint::Plain, |function| Paint::Layer(function.layer));
                vec![Text::new(labels::without_tags(module.name()), paint), folder(&module.path, module.name())]
            }
            Subject::File(id) => {
                let name = Text::new(labels.file(id), Paint::Layer(profile::Layer::Python));
                vec![name, folder(&profile.files[id].path, labels.file(id))]
            }
            Subject::Layer(layer) => vec![cells::layer(layer)],
            Subject::Thread(id) => {
                let thread = &profile.tracks[id];
                let own = [Text::plain(thread.tid.to_string()), Text::plain(labels.track(id)), mpi(), layers()];
                self.whereabouts(thread.process).into_iter().chain(own).collect()
            }
            Subject::Process(id) => {
                self.whereabouts(id).into_iter().chain([Text::plain(labels.process(id)), mpi(), layers()]).collect()
            }
            Subject::Rank(rank) => {
                let name = rank.map_or(Text::faint("none"), |rank| Text::plain(rank.to_string()));
                vec![self.host(self.hosts[&rank]), name, mpi(), layers()]
            }
        }
    }

    /// Host, rank and pid.
    fn whereabouts(&self, id: ProcessId) -> [Text; 3] {
        let process = &self.profile.processes[id];
        let rank = self.profile.rank_of(id).map(|rank| rank.to_string()).unwrap_or_default();
        [self.host(&self.profile.runs[process.run].host), Text::plain(rank), Text::plain(process.pid.to_string())]
    }

    fn host(&self, name: &str) -> Text {
        Text::plain(if self.has_hosts { name } else { "" })
    }
}

/// With its share of the row's own time.
fn mpi_wait(time: &TrackTotal) -> Text {
    let share = percent(time.mpi_wait_ns as f64 / time.weight.value as f64);
    Text::plain(duration(time.mpi_wait_ns)).and(format!(" {share:>5}"), Paint::Faint)
}
