//! Why a part of a run has no samples, and what would get them.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::figures::{counted, duration};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Loss {
    /// Programs that ran without the agent. `first` is the name of one of them, and may be empty.
    Programs { count: u32, first: String, barrier: Barrier },
    /// CPU time that shows as `[lost]`.
    Time { ns: u64, cause: LossCause },
    /// Processes from which something arrived that is no record.
    CorruptRings { count: u32 },
}

/// What keeps the agent out of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Barrier {
    Static,
    OtherAbi,
    OtherLibc,
    OldGlibc {
        needed_minor: u32,
    },
    Sanitizer,
    SetUid,
    FileCapability,
    OtherUser,
    AgentHidden {
        folder: String,
    },
    NoConnection {
        folder: String,
    },
    Filtered,
    NoSlot,
    OtherRecording,
    /// The program could have loaded the agent, as far as could be seen beforehand, and yet did not.
    NeverJoined,
}

/// Why time was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum LossCause {
    RecorderBehind,
    SignalBlocked,
    SignalTaken,
    UnknownThreads,
    RawExec,
    /// Such a thread's timer runs on user time, and its kernel time is counted only when that fires.
    IoUringThreads,
    BetweenTicks,
    /// The next signal was due while the kernel still delivered the last, and a perf event sends none there.
    RateTooHigh,
    CorruptRing,
    /// The process became one of the [`Loss::Programs`].
    UnsampledProgram,
    /// No process accounts for it, and there were such programs.
    UnsampledChildren,
    /// No process accounts for it, and the Python package has run commands.
    OwnCommands,
    StartAndExit,
}

impl Display for Loss {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Programs { count, first, barrier } => match (count, first.as_str()) {
                (1, "") => write!(out, "A program ran unsampled: {barrier}"),
                (1, _) => write!(out, "The program {first} ran unsampled: {barrier}"),
                (_, "") => write!(out, "{count} programs ran unsampled: {barrier}"),
                _ => write!(out, "{count} programs ran unsampled, the first being {first}: {barrier}"),
            },
            Self::Time { ns, cause } => write!(out, "{} is [lost] {}", duration(*ns), cause.explanation()),
            Self::CorruptRings { count } => write!(
                out,
                "The memory through which samples travel was corrupt in {}, so samples may be missing or \
                 wrong. Look for a stray write in native code, or use `--engine ptrace`.",
                counted((*count).into(), "process")
            ),
        }
    }
}

impl Display for Barrier {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        const TRACE: &str = "`--engine ptrace` needs no agent";
        match self {
            Self::Static => write!(out, "a statically linked program cannot load the agent. {TRACE}."),
            Self::OtherAbi => {
                write!(out, "a program for another architecture cannot load the agent. Use a 64-bit build.")
            }
            Self::OtherLibc => write!(out, "a program that is not built for glibc cannot load the agent. {TRACE}."),
            Self::OldGlibc { needed_minor } => write!(
                out,
                "its glibc is older than the 2.{needed_minor} that this build of the agent needs. \
                 Build coresample against an older one; {TRACE}."
            ),
            Self::Sanitizer => write!(out, "a program with a sanitizer cannot load the agent. Use an ordinary build."),
            Self::SetUid => write!(
                out,
                "the loader keeps the agent out of a set-user-ID or set-group-ID program. \
                 Put `coresample run` inside that command, or attach as root."
            ),
            Self::FileCapability => write!(
                out,
                "the loader keeps the agent out of a program with a file capability. \
                 Run a copy, which has none; or profile it as root."
            ),
            Self::OtherUser => write!(
                out,
                "after a change of user, a new program may not load the agent. \
                 Run coresample as that user; as root, {TRACE}."
            ),
            Self::AgentHidden { folder } => write!(
                out,
                "the agent's folder, {folder}, is gone, or hidden by a chroot or a mount namespace. Mount it there at \
                 the same path, or set CORESAMPLE_CACHE to a folder that is seen there; {TRACE}."
            ),
            Self::NoConnection { folder } => write!(
                out,
                "from its namespace, neither /proc nor a socket led to the recorder. Mount all of {folder} there, or \
                 set CORESAMPLE_CACHE to a short path on a local disk; {TRACE}."
            ),
            Self::Filtered => write!(
                out,
                "from its namespace only a socket leads to the recorder, and its seccomp filter may forbid that. \
                 Put `coresample run` inside the sandbox; {TRACE}."
            ),
            Self::NoSlot => write!(
                out,
                "there was no room for another process's samples. Raise `ulimit -v` and `ulimit -f`, \
                 or run fewer than 4,096 processes at a time."
            ),
            Self::OtherRecording => write!(out, "another `coresample run` started it, and has its samples."),
            Self::NeverJoined => write!(
                out,
                "it never loaded the agent. It may have failed to start, or a security module may keep preloads out; {TRACE}."
            ),
        }
    }
}

impl LossCause {
    /// Completes "1.5 s is [lost] ".
    fn explanation(self) -> &'static str {
        match self {
            Self::RecorderBehind => "because the recorder fell behind. Lower --rate, or leave it a CPU.",
            Self::SignalBlocked => {
                "in threads that blocked the sampling signal out of the agent's reach: by a raw system call, for a \
                 signalfd, or before it was loaded. Leave that signal unblocked, or try `--engine ptrace`."
            }
            Self::SignalTaken => {
                "in threads whose sampling signal never reached the agent: a raw system call replaced its handler, \
                 or they got no timer (`ulimit -i`). Try `--engine ptrace`."
            }
            Self::UnknownThreads => {
                "in threads that the agent did not see start: those of a raw `clone`, of a library in another link \
                 namespace, or of the kernel's io_uring. `--engine ptrace` samples all but the last."
            }
            Self::RawExec => {
                "in a program that was started by a raw system call, without the agent. `--engine ptrace` needs no agent."
            }
            Self::IoUringThreads => {
                "in the system calls of threads that wait on io_uring, which cannot be sampled without ending a wait early."
            }
            Self::BetweenTicks => {
                "in work that fell between the kernel's ticks, as short bursts do on a crowded machine. \
                 Use a quieter one; in user code, perf events see such work too."
            }
            Self::RateTooHigh => {
                "in taking samples: on this machine, one takes about as long as the time between two. Lower --rate."
            }
            Self::CorruptRing => "because the memory through which its samples travel was overwritten.",
            Self::UnsampledProgram => "in a program that ran unsampled.",
            Self::UnsampledChildren => "in programs that ran unsampled, and in the start and exit of processes.",
            Self::OwnCommands => {
                "in the commands that `coresample.profile()` runs, and in the start and exit of processes."
            }
            Self::StartAndExit => {
                "where no clock of ours runs: in the start and exit of processes and threads, or in children that \
                 are made by a raw system call. Fewer and longer-lived ones lose less."
            }
        }
    }
}
