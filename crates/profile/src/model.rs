//! The profile: tables, the tree of stacks, and samples.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::*;

/// Every id in a profile names a row of its table. Rows may be unused, after a filter for instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub runs: Table<RunId, Run>,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub modules: Table<ModuleId, Module>,
    pub files: Table<FileId, SourceFile>,
    pub functions: Table<FunctionId, Function>,
    pub frames: Table<FrameId, Frame>,
    pub stacks: Table<StackId, Stack>,
    /// In order of time within each thread.
    pub samples: Vec<Sample>,
    pub marks: Vec<Mark>,
    pub machine_code: Vec<MachineCode>,
    /// If there is one, like samples of all threads are added up, and a sample's thread says nothing.
    pub pooled: Option<Pooled>,
}

/// A node of the call tree. A parent's id is lower than its children's, so one pass in either direction visits
/// the tree without recursion, however deep it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    pub parent: Option<StackId>,
    pub frame: FrameId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time_ns: u64,
    pub weight_ns: u64,
    /// A byte of the instruction that was running, as the innermost native frame's module states it; or 0.
    pub address: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    /// How many samples this stands for: 1, unless they were read as totals. Lost time has 0.
    pub count: u32,
    pub activity: Activity,
}

impl Sample {
    /// The part that lies in a span of time. A wait can be long, and is cut to fit; all else counts as an instant.
    pub fn within(self, span_ns: &Range<u64>) -> Option<Self> {
        if self.activity != Activity::OffCpu {
            return span_ns.contains(&self.time_ns).then_some(self);
        }
        let time_ns = self.time_ns.min(span_ns.end);
        let start_ns = self.time_ns.saturating_sub(self.weight_ns).max(span_ns.start);
        let weight_ns = time_ns.checked_sub(start_ns).filter(|&ns| ns > 0)?;
        let count = (f64::from(self.count) * weight_ns as f64 / self.weight_ns as f64).ceil() as u32;
        Some(Self { time_ns, weight_ns, count, ..self })
    }
}

/// What the thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Activity {
    User,
    Kernel,
    /// On the CPU, but not sampled.
    Lost,
    OffCpu,
}

impl Profile {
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

    /// Wall time, if any run has it.
    pub fn clock(&self) -> Clock {
        if self.runs.rows().iter().any(|run| run.clock == Clock::Wall) { Clock::Wall } else { Clock::Cpu }
    }

    pub fn rank_of(&self, process: ProcessId) -> Option<u32> {
        let process = &self.processes[process];
        process.rank.or(self.runs[process.run].rank)
    }

    pub fn total_ns(&self) -> u64 {
        self.samples.iter().map(|sample| sample.weight_ns).sum()
    }

    /// For each stack, the weight of the samples that end there.
    pub fn self_ns(&self) -> Table<StackId, u64> {
        let mut weights = self.stacks.map(|_| 0);
        for sample in &self.samples {
            weights[sample.stack] += sample.weight_ns;
        }
        weights
    }

    /// For each stack, the weight of the samples that end there or below.
    pub fn inclusive_ns(&self) -> Table<StackId, u64> {
        let mut weights = self.self_ns();
        for (id, stack) in self.stacks.iter().rev() {
            if let Some(parent) = stack.parent {
                weights[parent] += weights[id];
            }
        }
        weights
    }
}
