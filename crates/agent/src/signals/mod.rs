//! Sharing signals with the program.
//!
//! We need our signal to arrive always, and faults to reach our guard first. The program must still see what it would
//! see without us, so libc's functions for actions, masks, waits and signal stacks are replaced by ones that keep the
//! program's view apart from the kernel's.

mod action_hooks;
pub mod fallback;
mod handler;
mod inherit;
mod masks;
mod pending;
mod sender;
mod sleeps;
mod stack;
mod waits;

pub use handler::install;
pub use inherit::{around_exec, with_programs_mask, with_programs_view};
pub use pending::after_fork;
pub use sender::{Sender, sender};
pub use stack::{lend_stack, take_stack_back};
