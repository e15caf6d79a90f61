//! The rows of a flat report, before they become text or JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use profile::*;
use rustc_hash::FxHashMap;

use super::{By, Options};
use crate::labels::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Function(FunctionId),
    /// With the function that has the most time there.
    Line(Place, FunctionId),
    Module(ModuleId),
    /// A Python module.
    File(FileId),
    Layer(Layer),
    Thread(ThreadId),
    Process(ProcessId),
    /// None for the launcher and all else outside the ranks.
    Rank(Option<u32>),
}

/// Every row, in the order asked for. Their self times add up to the whole.
pub fn rows(tree: &CallTree, options: &Options) -> Vec<(Subject, Cost)> {
    let profile = tree.profile;
    let mut rows = match options.by {
        By::Function => tree.by_frame(|frame| Some(Subject::Function(frame.function))),
        By::Line => lines(tree),
        By::Module => tree.by_frame(|frame| Some(module(profile, frame))),
        By::Layer => tree.by_frame(|frame| Some(Subject::Layer(profile.functions[frame.function].layer))),
        By::Thread | By::Process | By::Rank => {
            let cost = |time: ThreadTime| Cost { own: time.weight, total: time.weight };
            groups(profile, options.by).into_iter().map(|(subject, time)| (subject, cost(time))).collect()
        }
    };
    rows.sort_by_key(|(_, cost)| Reverse(options.sort.key(cost)));
    rows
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
pub fn groups(profile: &Profile, by: By) -> BTreeMap<Subject, ThreadTime> {
    let mut groups = BTreeMap::<Subject, ThreadTime>::new();
    for (thread, time) in profile.thread_times().iter().filter(|(_, time)| time.weight != Weight::default()) {
        let process = profile.threads[thread].process;
        let subject = match by {
            By::Thread => Subject::Thread(thread),
            By::Process => Subject::Process(process),
            By::Rank => Subject::Rank(profile.rank_of(process)),
            By::Function | By::Line | By::Module | By::Layer => break,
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
