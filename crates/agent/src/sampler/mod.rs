//! What a sample is made of: its weight, the interpreter's frames, the native stack, and the modules that this needs.

mod capture;
mod miss;
mod modules;
mod python;
mod stack;
pub mod weights;

pub use capture::{Sampler, SignalState};
pub use miss::Miss;
pub use modules::unloading;

use crate::channel::Channel;
use crate::guard::Guarded;
use crate::sys;

/// Tells the recorder what is loaded without waiting for a sample, so that it knows the interpreter by the first one.
pub fn describe_modules(channel: &Channel) {
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    let _ = modules::describe_changes(channel, &Guarded::new(!0));
    sys::change_mask(libc::SIG_SETMASK, mask);
}

/// A child has a new ring, whose reader knows nothing yet.
pub fn after_fork() {
    modules::after_fork();
    python::after_fork();
}
