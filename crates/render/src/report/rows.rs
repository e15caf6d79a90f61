//! The rows of a flat report, before they become text or JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use profile::*;
use rustc_hash::FxHashMap;

use super::operations::{self, Doing};
use super::{By, Options};
use crate::labels::Place;
use crate::memory::untouched;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Function(FunctionId),
    /// With the function that has the most time there.
    Line(Place, FunctionId),
    Operation(Doing),
    Module(ModuleId),
    /// A Python module.
    File(FileId),
    Layer(Layer),
    Thread(TrackId),
    Process(ProcessId),
    /// None for the launcher and all else outside the ranks.
    Rank(Option<u32>),
}

/// Every row, in the order asked for. Their self times add up to the whole. Regions and tasks have [their own](super::units).
pub fn rows(tree: &CallTree, options: &Options) -> Vec<(Subject, Cost)> {
    let profile = tree.profile;
    let mut rows = match options.by {
        By::Function => tree.by_frame(|frame| Some(Subject::Function(frame.function))),
        By::Line => lines(tree),
        By::Operation => {
            operations::costs(tree).into_iter().map(|(doing, cost)| (Subject::Operation(doing), cost)).collect()
        }
        By::Module => tree.by_frame(|frame| Some(module(profile, frame))),
        By::Layer => tree.by_frame(|frame| Some(Subject::Layer(profile.functions[frame.function].layer))),
        By::Region | By::Task => Vec::new(),
        By::Thread | By::Process | By::Rank => {
            let cost = |time: TrackTotal| Cost { own: time.weight, total: time.weight };
            groups(profile, options.by).into_iter().map(|(subject, time)| (subject, cost(time))).collect()
        }
    };
    rows.sort_by_key(|(_, cost)| Reverse(options.sort.key(cost)));
    rows
}

/// The untouched bytes of the rows that have any.
pub struct Untouched(FxHashMap<Subject, Cost>);

impl Untouched {
    pub fn of(profile: &Profile, options: &Options) -> Self {
        let rows = untouched::only(profile).map(|part| rows(&CallTree::new(&part), options)).unwrap_or_default();
        Self(rows.into_iter().map(|(subject, cost)| (Self::key(subject), cost)).collect())
    }

    pub fn get(&self, subject: Subject) -> Cost {
        self.0.get(&Self::key(subject)).copied().unwrap_or_default()
    }

    /// A line's heaviest function need not be that of its untouched part.
    fn key(subject: Subject) -> Subject {
        if let Subject::Line(place, _) = subject { Subject::Line(place, FunctionId(0)) } else { subject }
    }
}

fn lines(tree: &CallTree) -> Vec<(Subject, Cost)> {
    let mut owners = FxHashMap::default();
    for ((place, function), _) in tree.by_frame(|frame| Some((Place::of(frame), frame.function))) {
        owners.entry(place).or_insert(function);
    }
    let places = tree.by_frame(|frame| Some(Place::of(frame)));
    places.into_iter().map(|(place, cost)| (Subject::Line(place, owners[&place]), cost)).collect()
}

fn module(profile: &Profile, frame: &Frame) -> Subject {
    let function = &profile.functions[frame.function];
    match (function.module, function.file.or(frame.file)) {
        (_, Some(file)) if function.layer.is_python() => Subject::File(file),
        (Some(module), _) => Subject::Module(module),
        (None, Some(file)) => Subject::File(file),
        (None, None) => Subject::Function(frame.function),
    }
}

/// The time of each thread, process or rank that has any. Other kinds of row have none.
pub fn groups(profile: &Profile, by: By) -> BTreeMap<Subject, TrackTotal> {
    let mut groups = BTreeMap::<Subject, TrackTotal>::new();
    let threads = profile.tracks.iter().filter(|(_, track)| track.kind == TrackKind::Thread);
    let threads: FxHashMap<_, _> = threads.map(|(id, track)| ((track.process, track.tid), id)).collect();
    for (thread, time) in profile.track_totals().iter().filter(|(_, time)| time.weight != Weight::default()) {
        let Track { process, tid, kind, .. } = profile.tracks[thread];
        let subject = match by {
            // A task's time goes to the thread of its loop.
            By::Thread if kind == TrackKind::Task => Subject::Thread(*threads.get(&(process, tid)).unwrap_or(&thread)),
            By::Thread => Subject::Thread(thread),
            By::Process => Subject::Process(process),
            By::Rank => Subject::Rank(profile.rank_of(process)),
            By::Function | By::Line | By::Operation | By::Module | By::Layer | By::Region | By::Task => break,
        };
        *groups.entry(subject).or_default() += time;
    }
    groups
}

/// The host of each rank's first process.
pub fn hosts(profile: &Profile) -> FxHashMap<Option<u32>, &str> {
    let processes = profile.processes.iter().rev();
    processes.map(|(id, process)| (profile.rank_of(id), profile.runs[process.run].host.as_str())).collect()
}
