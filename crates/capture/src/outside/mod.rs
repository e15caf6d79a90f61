//! Reading a process from outside: threads that are blocked, and those that `ptrace` has stopped.
//!
//! A blocked thread is never signalled or stopped. The kernel tells its stack pointer and program counter, and its
//! frames hold still.

mod modules;
mod reader;
mod task;
mod waits;
mod watch;

pub use modules::Modules;
pub use reader::{Reader, code_record};
pub use task::{Blocked, Statistics, Task, has_statistics};
pub use watch::{Pace, Watch};
