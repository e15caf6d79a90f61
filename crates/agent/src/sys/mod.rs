//! The system calls that the agent makes for itself. None of them touches `errno`.

mod clocks;
mod credentials;
mod errno;
mod files;
mod memory;
mod raw;
mod signals;
mod sockets;
mod tasks;

pub use clocks::*;
pub use credentials::*;
pub use errno::*;
pub use files::*;
pub use memory::*;
pub use signals::*;
pub use sockets::*;
pub use tasks::*;
