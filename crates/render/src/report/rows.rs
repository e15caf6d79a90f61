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
}

/// Every row, in the order asked for. Their self times add up to the whole.
pub fn rows(tree: &CallTree, options: &Options) -> Vec<(Subject, Cost)> {
    let profile = tree.profile;
    let mut rows = match options.by {
        By::Function => tree.by_frame(|frame| Some(Subject::Function(frame.function))),
        By::Line => lines(tree),
        By::Module => tree.by_frame(|frame| Some(module(profile, frame))),
        By::Layer => tree.by_frame(|frame| Some(Subject::Layer(profile.functions[frame.function].layer))),
        By::Thread => by_thread(profile, Subject::Thread),
        By::Process => by_thread(profile, |thread| Subject::Process(profile.threads[thread].process)),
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
        (_, Some(file)) if matches!(function.layer, Layer::Python | Layer::PyPyJit) => Subject::File(file),
        (Some(module), _) => Subject::Module(module),
        (None, Some(file)) => Subject::File(file),
        (None, None) => Subject::Function(frame.function),
    }
}

fn by_thread(profile: &Profile, subject: impl Fn(ThreadId) -> Subject) -> Vec<(Subject, Cost)> {
    let mut threads = profile.threads.map(|_| Weight::default());
    profile.samples.iter().for_each(|sample| threads[sample.thread] += Weight::of(sample));
    let mut weights = BTreeMap::<Subject, Weight>::new();
    for (thread, &weight) in threads.iter().filter(|&(_, &weight)| weight != Weight::default()) {
        *weights.entry(subject(thread)).or_default() += weight;
    }
    weights.into_iter().map(|(subject, weight)| (subject, Cost { own: weight, total: weight })).collect()
}
