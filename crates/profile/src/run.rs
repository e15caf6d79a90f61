//! Who ran, and under which conditions: runs, processes, threads and marks.
//!
//! These types are stored as they are declared. See [`crate::recording`] before changing one.

use serde::{Deserialize, Serialize};

use crate::{ProcessId, RunId, ThreadId};

/// One recording. A merged profile has several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<String>,
    pub directory: String,
    pub host: String,
    /// The rank within a parallel job.
    pub rank: Option<u32>,
    /// Nanoseconds since 1970. All other times count from the start of the profile.
    pub started_unix_ns: u64,
    pub engine: Engine,
    pub clock: Clock,
    /// Samples asked for, per second.
    pub rate: u32,
    pub tool_version: String,
    pub machine: Machine,
    /// Missing while the program runs, and if the recorder was killed.
    pub ending: Option<Ending>,
    /// Sentences for the user about what limits this recording.
    pub notes: Vec<String>,
}

impl Run {
    /// Whether the two were going at one time. A run without an ending may still be.
    pub fn overlaps(&self, other: &Self) -> bool {
        let end_ns = |run: &Self| {
            run.ending.as_ref().map_or(u64::MAX, |end| run.started_unix_ns.saturating_add(end.duration_ns))
        };
        self.started_unix_ns <= end_ns(other) && other.started_unix_ns <= end_ns(self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Engine {
    #[default]
    Perf,
    Timer,
    Ptrace,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Timer => "timer",
            Self::Ptrace => "ptrace",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Clock {
    #[default]
    Cpu,
    Wall,
}

impl Clock {
    pub const NAMED: &[(&str, Self)] = &[("cpu", Self::Cpu), ("wall", Self::Wall)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub architecture: String,
    pub kernel: String,
    pub cpu_model: String,
    pub cpus: u32,
    /// The kernel's tick rate, which bounds the timer engine's.
    pub tick_hz: u32,
    /// The CPU frequency governor, where there is one.
    pub governor: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub duration_ns: u64,
    /// Missing if the program outlived the recording.
    pub exit: Option<Exit>,
    /// Time that a hypervisor took from this machine during the run, over all CPUs.
    pub steal_ns: u64,
    /// Time for which a CPU quota held the program's control group back.
    pub throttled_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// One program image: `exec` starts a new one under the same pid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub run: RunId,
    pub pid: u32,
    /// The process that forked it, or the image that it replaced.
    pub parent: Option<ProcessId>,
    pub executable: String,
    pub command: Vec<String>,
    pub rank: Option<u32>,
    pub started_ns: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: u32,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub run: RunId,
    pub time_ns: u64,
    /// Missing if it concerns every thread.
    pub thread: Option<ThreadId>,
    pub kind: MarkKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MarkKind {
    Start,
    Stop,
    Reset,
    RegionBegin(String),
    RegionEnd(String),
}
