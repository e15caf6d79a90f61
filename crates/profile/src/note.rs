//! What limits a recording or a view of it, and the words in which the user is told.
//!
//! To add a note, add a variant with its sentence, beside those on the same subject. A recording stores a note by the
//! names of its variant and fields, so their order is free. It stores the sentence too, for readers that do not know
//! those names.

use serde::{Deserialize, Serialize};

use crate::figures::{counted, percent};
use crate::{Loss, Unit};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
pub enum Note {
    /// A note of another version of coresample, in that version's words. Only the reader of recordings makes these.
    #[display("{_0}")]
    Text(String),

    // How samples were taken.
    #[display("Sampled at the kernel's {tick_hz} Hz tick, since perf events are not allowed: {denial}.")]
    SampledAtTick { tick_hz: u32, denial: String },
    #[display("Kernel time has no line, since on this kernel sampling it would cut system calls short.")]
    KernelTimeWithoutLine,
    #[display(
        "This kernel emulates CPU timers, as gVisor does, so a sample can make a wait fail with EINTR or cut a blocking \
         write short. {} Where that matters, profile outside the sandbox.",
        if *protects_libc_waits {
            "libc's poll, select, epoll and sleep functions are protected; raw system calls and sockets' timeouts are not."
        } else {
            "Python repeats such calls, but native code may not; `coresample run` protects most of them."
        }
    )]
    EmulatedTimers { protects_libc_waits: bool },
    #[display(
        "A process uses SIGURG itself, as Go does, so from then on it was sampled with another signal, and only at the \
         kernel's tick."
    )]
    SignalLeftToProgram,
    #[display(
        "Kernel time has no line in threads that wait on io_uring, since sampling it would end their waits early."
    )]
    IoUringWaits,
    #[display(
        "A sample may have ended one wait on io_uring early. On this processor it can be finished only if the process has \
         a single ring."
    )]
    IoUringWaitCut,
    #[display(
        "Without perf events{}, running threads are interrupted, which can cut a large read or write short.",
        denial.as_ref().map(|denial| format!(" ({denial})")).unwrap_or_default()
    )]
    PtraceInterrupts { denial: Option<String> },
    #[display(
        "Kernel time is sampled at the kernel's tick, and sampling has locked on: the program's work fell into step with \
         that tick. So about {} may be on the wrong lines, or be counted wrongly. Change the amount of work in each round a \
         little, and run it again.",
        Unit::Nanoseconds.format(*ns)
    )]
    LockedOnTick { ns: u64 },
    #[display(
        "Threads were often looked at only every {}, since no CPU was free for the recorder or too many moved at once. \
         So up to {} of waiting may be on the wrong lines. Leave the recorder a CPU.",
        Unit::Nanoseconds.format(*every_ns),
        Unit::Nanoseconds.format(*ns)
    )]
    LooksSeldom { ns: u64, every_ns: u64 },

    // Threads and processes that were missed.
    #[display("{_0}")]
    Loss(Loss),
    #[display(
        "{} got no perf event and ran at the tick rate; raising `ulimit -Hn` may help.",
        counted((*count).into(), "thread")
    )]
    ThreadsAtTick { count: u32 },
    #[display(
        "{} got no perf event and went unsampled; raising `ulimit -Hn` may help.",
        counted((*count).into(), "thread")
    )]
    ThreadsUnsampled { count: u32 },
    #[display(
        "{} blocked all signals, and so only the agent of `coresample run` can sample there.",
        counted((*count).into(), "thread")
    )]
    ThreadsBlockingSignals { count: u32 },
    #[display(
        "{} went unsampled: we may not trace there, or another tracer does.",
        counted((*count).into(), "process")
    )]
    ProcessesDenied { count: u32 },

    // Sources.
    #[display("{path} was written while the program ran, so its text may differ in details from the code that ran.")]
    SourceWrittenMeanwhile { path: String },
    #[display(
        "Debug information for {}{} was not fetched from DEBUGINFOD_URLS: {reason}.",
        modules.first().map_or("", String::as_str),
        if modules.len() > 1 { format!(" and {} more", modules.len() - 1) } else { String::new() }
    )]
    DebugFilesUnfetched { modules: Vec<String>, reason: String },

    // Memory.
    #[display(
        "Small Python objects show only under `--metric resident`, since this interpreter's allocator cannot be \
         watched: it is Python 2.7, or has its debug hooks or tracemalloc in the way."
    )]
    SmallObjectsUnseen,
    #[display("About {} of allocations are missing, since the recorder fell behind.", crate::figures::bytes(*bytes))]
    AllocationsLost { bytes: u64 },
    #[display(
        "The recorder fell behind and missed some frees. All blocks that were live then count as freed, so the peak \
         and what was retained may be too low."
    )]
    FreesLost,

    // CPython.
    #[display(
        "{module} is {}, so its stacks have native frames only. This coresample knows CPython 2.7 and 3.6 to \
         {newest}; look for a newer one.",
        release.as_ref().map_or("an unrecognised version of Python".into(), |release| format!("Python {release}"))
    )]
    UnknownPython { module: String, release: Option<String>, newest: String },
    #[display("Lines are approximate where CPython's JIT ran; PYTHON_JIT=0 gives exact ones.")]
    PythonJitLines,

    // Tasks.
    #[display(
        "No asyncio task was seen, so this is the wall time of threads. Tasks can be read on CPython 3.9 and later; \
         those of gevent and Trio cannot."
    )]
    NoTasks,
    #[display(
        "{} of CPU time was spent outside tasks, and is not shown here; `coresample report --clock cpu` has it.",
        Unit::Nanoseconds.format(*ns)
    )]
    OutsideTasks { ns: u64 },
    #[display(
        "Among {}, one that had not moved for a second was looked at only every {}, so its next short waits can go to \
         the long one before.",
        counted(*count, "task"),
        Unit::Nanoseconds.format(*every_ns)
    )]
    TasksInTurn { count: u64, every_ns: u64 },
    #[display(
        "For a while, tasks were looked at only every {}, since many moved at once or no CPU was free. Shorter ones may \
         be missing from the counts, and a longer run gives better shares.",
        Unit::Nanoseconds.format(*every_ns)
    )]
    TasksSeldom { every_ns: u64 },

    // Cython.
    #[display(
        "Cython lines are missing in {module}, because {path} was not found. Say where it is with --source-path."
    )]
    CythonOutputMissing { module: String, path: String },
    #[display(
        "Cython lines are missing in {module}, because {path} is stale: the module was not built from it. \
         Rebuild the module."
    )]
    CythonOutputStale { module: String, path: String },
    #[display(
        "Cython lines are missing in {module}, because {path} has changed since the module was built. \
         Rebuild the module."
    )]
    CythonSourceChanged { module: String, path: String },

    // Numba.
    #[display(
        "Some Numba functions have names but no lines: this version of Numba is too different to add them, \
         or CORESAMPLE_NUMBA_LINES is 0."
    )]
    NumbaWithoutLines,
    #[display("Numba {version} functions have names but may lack lines: adding them failed with {error}.")]
    NumbaHookFailed { version: String, error: String },
    #[display(
        "Functions in Numba's cache were compiled again, to get their lines; the next run will not pay for that. \
         CORESAMPLE_NUMBA_LINES=0 uses the ordinary cache, without lines."
    )]
    NumbaCacheRecompiled,

    // PyPy.
    #[display(
        "The layout of {path} could not be measured ({reason}), so its stacks have compiled and native frames but no \
         interpreted ones. This coresample knows PyPy 7.3 for Python 3.9 and later."
    )]
    PyPyLayoutUnknown { path: String, reason: String },
    #[display(
        "PyPy's compiled code has no lines, since its JIT log could not be read. If PYPYLOG is set, give it the form \
         SECTIONS:FILE."
    )]
    PyPyWithoutLog,
    #[display(
        "This PyPy does not tell a tracer which functions it has inlined, so their time counts for their callers. \
         `coresample run` shows them, with the perf or timer engine."
    )]
    PyPyInliningUnknown,
    #[display("The recorder fell behind and missed part of PyPy's JIT log, so some compiled code has no lines.")]
    PyPyLogIncomplete,

    // Blocks of the Python API.
    #[display("Sampling was paused from elsewhere for a part of this block.")]
    BlockPaused,
    #[display(
        "Child processes used about {:.1} s of CPU time that is not in this profile. A block samples only \
         children that are forked or run the same Python; `coresample run` samples all.",
        *ns as f64 / 1e9
    )]
    BlockMissesChildren { ns: u64 },
    #[display(
        "Workers that were there before this block used about {:.1} s of CPU time that is not in this profile, since \
         sampling them needs perf events and the right to trace them. `coresample run --paused` needs neither.",
        *ns as f64 / 1e9
    )]
    BlockMissesWorkers { ns: u64 },
    #[display(
        "Some Numba functions have names but no lines. Those that are compiled after `%load_ext coresample`, \
         or after the first block has begun, have both."
    )]
    NumbaCompiledBeforeBlock,
    #[display(
        "PyPy's compiled code has no lines, since its JIT log can only be asked for at the start. \
         Run the program under `coresample run --paused` to get them."
    )]
    PyPyStartedBeforeBlock,

    // The recorder's files and socket.
    #[display(
        "Sampling stopped early, by a fault in coresample, so the rest of the run is missing. Please report it, with \
         the log that CORESAMPLE_LOG=debug gives."
    )]
    CollectorPanicked,
    #[display("`coresample ctl` could not reach this recording: no socket ({error}).")]
    NoControlSocket { error: String },
    #[display("{path} could not be written: {error}.")]
    PerfMapUnwritten { path: String, error: String },
    #[display("The disk had no room for the end of the recording, whose time shows as [lost].")]
    DiskFull,

    // Reading.
    #[display("The recording is damaged; this is the part before the damage.")]
    RecordingDamaged,
    #[display("The recording is cut short; this is the part before the cut.")]
    RecordingCut,
    #[display("The recording is still growing, or was cut short; this is the part so far.")]
    RecordingGrowingOrCut,
    #[display("The recording has no end: it is still growing, or the recorder was killed.")]
    RecordingWithoutEnd,
    #[display(
        "The recordings have too many samples for one timeline, so like ones are added up over {} ms. Totals are \
         exact. Choose fewer with --rank, or a part with --from and --to.",
        step_ns / 1_000_000
    )]
    CoarseTimeline { step_ns: u64 },

    // Filters.
    #[display("Nothing matches {option} {pattern}.")]
    PatternUnmatched { option: String, pattern: String },
    #[display(
        "The filters keep {} of the recorded {}. Percentages are of that part.",
        percent(*kept as f64 / *recorded as f64),
        unit.format(*recorded)
    )]
    Filtered { kept: u64, recorded: u64, unit: Unit },
}

impl Note {
    /// Whether it tells of programs or threads that may have worked unseen.
    pub fn hides_work(&self) -> bool {
        matches!(
            self,
            Self::Loss(Loss::Programs { .. })
                | Self::ThreadsUnsampled { .. }
                | Self::ThreadsBlockingSignals { .. }
                | Self::ProcessesDenied { .. }
        )
    }

    /// The file name of the one library that the note is about. Reports leave it out if that library is cold.
    pub fn library(&self) -> Option<&str> {
        match self {
            Self::CythonOutputMissing { module, .. }
            | Self::CythonOutputStale { module, .. }
            | Self::CythonSourceChanged { module, .. } => Some(module),
            Self::Text(sentence) => sentence.split([' ', ',']).find(|word| word.ends_with(".so")),
            _ => None,
        }
    }
}
