//! Who ran, and under which conditions: runs, processes, tracks and marks.
//!
//! These types are stored as they are declared. See [`crate::recording`] before changing one.

use serde::{Deserialize, Serialize};

use crate::{Note, ProcessId, RunId, TrackId};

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
    /// What limits this recording.
    #[serde(with = "crate::recording::notes")]
    pub notes: Vec<Note>,
    #[serde(skip)]
    pub options: RunOptions,
}

/// Stored as JSON in a record of its own, so fields may be added freely. A recording that lacks one gets its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// The mean number of bytes from one sampled allocation to the next. Nothing without `--memory`.
    pub allocation_interval: Option<u64>,
    /// The run's rate is only that of its start.
    pub is_rate_auto: bool,
    /// The patterns of `--own`.
    pub own: Vec<String>,
}

impl Run {
    /// Adds a note, unless the run has it already.
    pub fn note(&mut self, note: Note) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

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

/// A recording with one clock also has the views of those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Clock {
    #[default]
    Cpu,
    Wall,
    /// Elapsed time by task. The samples of wall time are there too, on the tracks of threads.
    Async,
}

impl Clock {
    /// Those that a user can choose.
    pub const NAMED: &[(&str, Self)] = &[("cpu", Self::Cpu), ("wall", Self::Wall), ("async", Self::Async)];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::Async => "async",
        }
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
    /// The last that it gave itself in place of its command. Stored in a record of its own.
    #[serde(skip)]
    pub title: Option<String>,
}

/// What a sample is of: a thread, or a task that a thread runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub process: ProcessId,
    /// For a task, that of the thread of its event loop.
    pub tid: u32,
    pub name: String,
    /// Stored as the kind of the record.
    #[serde(skip)]
    pub kind: TrackKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TrackKind {
    #[default]
    Thread,
    Task,
}

impl Track {
    pub fn thread(process: ProcessId, tid: u32, name: impl Into<String>) -> Self {
        Self { process, tid, name: name.into(), kind: TrackKind::Thread }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub run: RunId,
    pub time_ns: u64,
    /// Missing if it concerns every track.
    pub track: Option<TrackId>,
    pub kind: MarkKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MarkKind {
    Start,
    Stop,
    Reset,
    RegionBegin(String),
    RegionEnd(String),
    /// A task has entered a region. It only counts: the time that the region holds lies between the next two.
    RegionInTask(String),
    /// A thread runs such a task from here on. A task is in the region itself, or is awaited by one that is.
    RegionResume(String),
    RegionSuspend(String),
}
