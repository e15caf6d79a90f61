//! What the collector tells the rest of the recorder.

use std::ffi::OsString;
use std::path::PathBuf;

use profile::{Exit, MarkKind};
use walk::record::LoadHeader;

use crate::control::Request;
use crate::{Owner, ProcessMemory, RootFolder};

pub enum Event {
    Started(Box<Started>),
    Loaded {
        header: LoadHeader,
        path: PathBuf,
        bytes: Option<&'static [u8]>,
    },
    /// An object file that a JIT compiler has registered.
    JitObject(Vec<u8>),
    /// Any other [record](walk::record::Record), with a sample's weights final.
    Record {
        kind: u32,
        bytes: Vec<u8>,
    },
    /// Kernel time that has no stack.
    Kernel {
        tid: u32,
        time_ns: u64,
        weight_ns: u64,
    },
    Lost {
        time_ns: u64,
        weight_ns: u64,
    },
    /// The layout of the process's PyPy, or why it is not known.
    PyPy(Result<Box<walk::pypy::Layout>, String>),
    Ended,
    /// It concerns no process in particular, and neither does the next.
    Mark {
        time_ns: u64,
        kind: MarkKind,
    },
    /// It has been carried out as far as sampling goes, and awaits its answer.
    Request {
        request: Request,
        is_paused: bool,
    },
}

pub struct Started {
    pub pid: u32,
    /// Its own pid, if it replaces another image by `exec`.
    pub parent_pid: u32,
    pub time_ns: u64,
    pub executable: PathBuf,
    pub command: Vec<OsString>,
    pub directory: Option<PathBuf>,
    pub rank: Option<u32>,
    pub memory: ProcessMemory,
    /// Every path that comes from the process must be opened as this user.
    pub owner: Option<Owner>,
    pub root: Option<RootFolder>,
}

#[derive(Default)]
pub struct Outcome {
    pub exit: Option<Exit>,
    pub ended_ns: u64,
    /// CPU time of the program and its children that no process accounts for.
    pub unexplained_ns: u64,
    pub unsampled_programs: u32,
    /// Threads that got no perf event although those are allowed.
    pub threads_without_perf: u32,
    /// Threads that blocked both signals that the ptrace engine can use.
    pub deaf_threads: u32,
    /// Processes that the ptrace engine should have followed, and was not allowed to.
    pub denied_processes: u32,
}

/// Events, each with the number of the program image that it concerns.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<(u32, Event)>,
    pub bytes: usize,
}
