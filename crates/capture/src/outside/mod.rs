//! Reading a process from outside: threads that are blocked, and those that `ptrace` has stopped.
//!
//! A blocked thread is never signalled or stopped. The kernel tells its stack pointer and program counter, and its
//! frames hold still.

mod modules;
mod punctuality;
mod reader;
mod task;
mod tasks;
mod waits;
mod watch;

pub use modules::Modules;
pub use punctuality::Punctuality;
pub use reader::Reader;
pub use task::{Blocked, Statistics, Task, has_statistics};
pub use tasks::{RunningLoop, TaskChange, TaskNews, TaskPace};
pub use watch::{Pace, Watch};
