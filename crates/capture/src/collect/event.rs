//! What the collector tells the rest of the recorder.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use profile::memory::MemoryChange;
use profile::{Exit, MarkKind, Note};
use protocol::record::{BlockState, LoadHeader, OffCpu, Record, SampleHeader, note};
use runtimes::locate::Host;
use runtimes::raw::{Code, JitLog, RawStack};
use walk::{Interpreter, Memory};

use crate::control::Request;
use crate::outside::TaskNews;

/// Every engine tells what it has seen in these terms. Times are `CLOCK_MONOTONIC`.
pub enum Event {
    Started(Box<Started>),
    Loaded {
        header: LoadHeader,
        path: PathBuf,
        bytes: Option<&'static [u8]>,
    },
    /// An object file that a JIT compiler has registered.
    JitObject(Vec<u8>),
    Unloaded {
        start: u64,
    },
    /// The process's interpreter, or why its frames cannot be read.
    Located(Result<Box<Interpreter>, Note>),
    Code(Code),
    JitLog(JitLog),
    ThreadStarted {
        tid: u32,
    },
    ThreadEnded {
        tid: u32,
    },
    ThreadNamed {
        tid: u32,
        name: Vec<u8>,
        /// It is the interpreter's name for the thread, and not the kernel's.
        is_pythons: bool,
    },
    /// The process has given itself a title.
    Titled(Vec<u8>),
    Sample(Box<ClockSample>),
    /// The stack of the thread's next sampled block.
    Allocating(Box<RawStack>),
    Memory {
        time_ns: u64,
        change: MemoryChange<SampledBlock>,
    },
    OffCpu(OffCpu),
    Tasks(Box<TaskNews>),
    /// One end of a region that the program has named.
    Region {
        time_ns: u64,
        tid: u32,
        name: Vec<u8>,
        is_end: bool,
        /// See [`protocol::record::MarkHeader`].
        coroutine: u64,
    },
    Note(Note),
    /// A [code](protocol::record::note) that only a runtime can put into words.
    RuntimeNote {
        code: u32,
        details: Vec<u8>,
    },
    /// Kernel time that has no stack.
    Kernel {
        tid: u32,
        time_ns: u64,
        weight_ns: u64,
    },
    /// CPU time that the kernel has counted where no clock of ours can run.
    Unsampled {
        phase: Phase,
        program: String,
        time_ns: u64,
        weight_ns: u64,
    },
    Lost {
        time_ns: u64,
        weight_ns: u64,
    },
    Ended,
    /// The time between a thread's samples from now on. It concerns no process in particular, nor do the next two.
    Period {
        ns: u64,
    },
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

/// Of the life of a program image.
#[derive(Clone, Copy)]
pub enum Phase {
    Fork,
    /// With the loading of its libraries.
    Exec,
    Exit,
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
    pub processor: protocol::arch::Processor,
    pub memory: Box<dyn Memory + Send>,
    /// Every path that comes from the process must be opened through this.
    pub host: Arc<dyn Host>,
}

/// A stack, and the CPU time that it stands for. One without any only tells where the thread is.
#[derive(Default)]
pub struct ClockSample {
    pub stack: RawStack,
    pub user_ns: u64,
    pub kernel_ns: u64,
    /// The kernel time was not spent at this stack, but somewhere since the previous sample.
    pub is_kernel_unplaced: bool,
    /// Those of its thread since the sample before, if allocations are sampled.
    pub page_faults: u64,
    /// The bytes of resident memory that are charged to it.
    pub resident_growth: u64,
}

pub type SampledBlock = protocol::record::AllocationHeader;

impl Event {
    /// What an agent's record says. Nothing if it is meant for the collector, which has to act on it first.
    pub fn from_record(record: &Record) -> Option<Self> {
        Some(match *record {
            Record::Process { .. } | Record::Load { .. } | Record::ThreadPlace(_) => return None,
            Record::Startup(_) | Record::Reaping(_) => return None,
            Record::Unload { start } => Self::Unloaded { start },
            Record::Code(ref code) => Self::Code(code.into()),
            Record::JitLog { header, bytes } => Self::JitLog(JitLog { header, bytes: bytes.into() }),
            Record::ThreadStart { tid } => Self::ThreadStarted { tid },
            Record::ThreadEnd { tid } => Self::ThreadEnded { tid },
            Record::ThreadName { tid, name, is_pythons } => Self::ThreadNamed { tid, name: name.into(), is_pythons },
            Record::Sample(ref sample) if sample.header.flags & SampleHeader::ALLOCATING != 0 => {
                Self::Allocating(Box::new(sample.into()))
            }
            Record::Sample(ref sample) => {
                let SampleHeader { user_ns, kernel_ns, page_faults, flags, .. } = sample.header;
                let (stack, is_kernel_unplaced) = (sample.into(), flags & SampleHeader::KERNEL_UNPLACED != 0);
                Self::Sample(
                    ClockSample { stack, user_ns, kernel_ns, is_kernel_unplaced, page_faults, resident_growth: 0 }
                        .into(),
                )
            }
            Record::Allocation(block) => Self::Memory { time_ns: block.time_ns, change: MemoryChange::Allocate(block) },
            Record::BlockState(BlockState { time_ns, untouched, id, is_freed }) => {
                let (block, bytes) = (id.into(), untouched);
                let change = match is_freed {
                    0 => MemoryChange::Untouched { block, bytes },
                    _ => MemoryChange::Free { block, untouched },
                };
                Self::Memory { time_ns, change }
            }
            Record::Finalize { time_ns } => Self::Memory { time_ns, change: MemoryChange::Finalize },
            Record::Mark { header, name } => Self::Region {
                time_ns: header.time_ns,
                tid: header.tid,
                name: name.into(),
                is_end: header.is_end != 0,
                coroutine: header.coroutine,
            },
            Record::Note { code, details } => match code {
                note::SIGNAL_LEFT_TO_PROGRAM => Self::Note(Note::SignalLeftToProgram),
                note::IO_URING_WAIT_CUT => Self::Note(Note::IoUringWaitCut),
                note::IO_URING_WAITS => Self::Note(Note::IoUringWaits),
                note::SMALL_OBJECTS_UNSEEN => Self::Note(Note::SmallObjectsUnseen),
                _ => Self::RuntimeNote { code, details: details.into() },
            },
        })
    }

    /// About how much memory it takes while it waits.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Sample(sample) => sample.stack.bytes(),
                Self::Tasks(news) => 2 * size_of_val(&*news.changes),
                Self::Allocating(stack) => stack.bytes(),
                Self::Code(code) => code.name.len() + code.file.len() + code.line_table.len(),
                Self::JitLog(JitLog { bytes, .. }) | Self::JitObject(bytes) | Self::Region { name: bytes, .. } => {
                    bytes.len()
                }
                _ => 0,
            }
    }
}

#[derive(Default)]
pub struct Outcome {
    pub exit: Option<Exit>,
    pub ended_ns: u64,
    /// The collector stopped early, by a fault of ours.
    pub has_panicked: bool,
    /// CPU time of the program and its children that no process accounts for.
    pub unexplained_ns: u64,
    pub losses: Vec<profile::Loss>,
    /// On the ways in which sampling fell short.
    pub notes: Vec<Note>,
    /// Of the largest process, as the kernel tells it at the program's end.
    pub peak_resident: Option<u64>,
    /// About how many allocated bytes found no room in a ring.
    pub lost_bytes: u64,
    /// Threads that got no perf event although those are allowed.
    pub threads_without_perf: u32,
    /// Threads that blocked both signals that the ptrace engine can use.
    pub deaf_threads: u32,
    /// Processes that the ptrace engine should have followed, and was not allowed to.
    pub denied_processes: u32,
    /// CPU time of workers that were there before a block, and could not be traced.
    pub untraced_workers_ns: u64,
}

/// Events, each with the number of the program image that it concerns.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<(u32, Event)>,
    pub bytes: usize,
}
