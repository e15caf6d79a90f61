//! Launching the program, driving its clocks, and collecting what its agents send.
//!
//! All that needs `unsafe` in the recorder is here, behind safe calls. What comes out is a stream of [`Event`]s.

pub mod agent_file;
mod agent_symbols;
mod arch;
mod collect;
pub mod control;
pub mod debuginfod;
pub mod disk;
mod files;
mod handover;
mod host;
mod interference;
pub mod late;
pub mod launch;
pub mod machine;
mod mapped;
mod outside;
pub mod perf;
mod process;
mod session;
mod spill;
mod sys;
pub mod trace;

pub use collect::{ClockSample, Collector, Event, Outcome, Phase, SampledBlock, Schedule, Settings, Started, Subject};
pub use files::TargetFiles;
pub use host::prepare_runtimes;
pub use interference::{Interference, has_been_throttled};
pub use mapped::{map_file, trim_mapped_files};
pub use outside::{RunningLoop, TaskChange, TaskNews, has_statistics};
pub use process::memory::ProcessMemory;
pub use process::owner::{Owner, RootFolder};
pub use process::rank;
pub use session::Session;
pub use sys::now_ns;

/// Each message is a whole sentence for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot share memory with the program: {0}; check `ulimit -f` and `ulimit -v`, and that /proc is mounted")]
    Session(std::io::Error),
    #[error(
        "found no folder for the agent library that is private, writable and allows execution; \
         set CORESAMPLE_CACHE to one whose path has no space or colon"
    )]
    NoAgentFolder,
    #[error("cannot start the recorder process: {0}; check `ulimit -u`")]
    Fork(std::io::Error),
    #[error("cannot attach to {pid}: {cause}")]
    Attach { pid: u32, cause: trace::Denial },
    #[error("cannot run {program}: {cause}")]
    Launch { program: String, cause: std::io::Error },
}
