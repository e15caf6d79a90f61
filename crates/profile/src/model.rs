//! The profile: tables, the tree of stacks, and samples.

use std::borrow::Cow;

use crate::memory::{MemoryEvent, MemoryUsage};
use crate::*;

/// Every id in a profile names a row of its table. Rows may be unused, after a filter for instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub runs: Table<RunId, Run>,
    pub processes: Table<ProcessId, Process>,
    pub tracks: Table<TrackId, Track>,
    pub modules: Table<ModuleId, Module>,
    pub files: Table<FileId, SourceFile>,
    pub functions: Table<FunctionId, Function>,
    pub frames: Table<FrameId, Frame>,
    pub stacks: Table<StackId, Stack>,
    /// In order of time within each track and metric.
    pub samples: Vec<Sample>,
    /// The metric that totals and call trees are of. Reports and exports take a profile that has
    /// [no other samples](Self::into_metric).
    pub metric: Metric,
    pub marks: Vec<Mark>,
    pub machine_code: Vec<MachineCode>,
    /// As they are stored. A profile for which they were [replayed](recording::replay) has none.
    pub memory_events: Vec<MemoryEvent>,
    /// What the replay found, for each run that has memory events.
    pub memory_usage: Vec<MemoryUsage>,
    /// If there is one, like samples of all tracks are added up, and a sample's track says nothing.
    pub pooled: Option<Pooled>,
    /// Not stored: a reader [works it out](origin::settle).
    pub ownership: origin::Ownership,
}

/// A node of the call tree. A parent's id is lower than its children's, so one pass in either direction visits
/// the tree without recursion, however deep it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    pub parent: Option<StackId>,
    pub frame: FrameId,
}

impl Profile {
    /// That of its machine code, as `uname -m` gives it. Nothing if it joins recordings from different ones.
    pub fn architecture(&self) -> Option<&str> {
        let mut all = self.runs.rows().iter().map(|run| &*run.machine.architecture);
        all.next().filter(|&first| all.all(|other| other == first))
    }

    /// The frames of a stack, leaf first.
    pub fn frames_up(&self, stack: StackId) -> impl Iterator<Item = FrameId> + '_ {
        std::iter::successors(Some(stack), |&stack| self.stacks[stack].parent).map(|stack| self.stacks[stack].frame)
    }

    /// The frames of a stack, root first.
    pub fn frames_down(&self, stack: StackId) -> Vec<FrameId> {
        let mut frames: Vec<_> = self.frames_up(stack).collect();
        frames.reverse();
        frames
    }

    pub fn function_of(&self, frame: FrameId) -> &Function {
        &self.functions[self.frames[frame].function]
    }

    /// The file of a frame's line, or else that of its function.
    pub fn file_of(&self, frame: &Frame) -> Option<FileId> {
        frame.file.or(self.functions[frame.function].file)
    }

    /// The function's module, if that is the C library or one of its kin.
    pub fn system_module(&self, function: &Function) -> Option<ModuleId> {
        function.module.filter(|&module| self.modules[module].flags.contains(ModuleFlags::SYSTEM))
    }

    /// The widest that any run has.
    pub fn clock(&self) -> Clock {
        self.runs.rows().iter().map(|run| run.clock).max().unwrap_or_default()
    }

    /// Whether any run was recorded with `--memory`.
    pub fn has_allocations(&self) -> bool {
        self.runs.rows().iter().any(|run| run.options.allocation_interval.is_some())
    }

    pub fn unit(&self) -> Unit {
        self.metric.unit()
    }

    /// The samples of the profile's [metric](Self::metric).
    pub fn shown_samples(&self) -> impl Iterator<Item = &Sample> {
        self.samples_of(self.metric)
    }

    pub fn samples_of(&self, metric: Metric) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(move |sample| sample.metric == metric)
    }

    /// The profile of one metric, without the samples of the others.
    pub fn into_metric(mut self, metric: Metric) -> Self {
        self.samples.retain(|sample| sample.metric == metric);
        // What is known of pooled tracks holds only for the metric that was merged.
        if std::mem::replace(&mut self.metric, metric) != metric && self.pooled.take().is_some() {
            self.pooled = Some(Pooled { tracks: self.track_totals().into_owned(), imbalance: Imbalance::default() });
        }
        self
    }

    /// As [`Self::into_metric`], with a copy only if there is something to leave out.
    pub fn of_metric(&self, metric: Metric) -> Cow<'_, Self> {
        let is_ready = self.metric == metric && self.samples.iter().all(|sample| sample.metric == metric);
        if is_ready { Cow::Borrowed(self) } else { Cow::Owned(self.clone().into_metric(metric)) }
    }

    pub fn rank_of(&self, process: ProcessId) -> Option<u32> {
        let process = &self.processes[process];
        process.rank.or(self.runs[process.run].rank)
    }

    pub fn total(&self) -> u64 {
        self.shown_samples().map(|sample| sample.value).sum()
    }

    /// For each stack, the weight of the samples that end there.
    pub fn self_values(&self, metric: Metric) -> Table<StackId, u64> {
        let mut weights = self.stacks.map(|_| 0);
        for sample in self.samples_of(metric) {
            weights[sample.stack] += sample.value;
        }
        weights
    }

    /// For each stack, the weight of the samples that end there or below.
    pub fn inclusive_values(&self, metric: Metric) -> Table<StackId, u64> {
        let mut weights = self.self_values(metric);
        for (id, stack) in self.stacks.iter().rev() {
            if let Some(parent) = stack.parent {
                weights[parent] += weights[id];
            }
        }
        weights
    }
}
