//! How an agent talks to the recorder: the session's shared memory, the ring in it, and the records in the ring.
//!
//! Nothing here allocates, locks or panics, since the agent uses it in a signal handler.

#![no_std]
#![deny(unsafe_code)]

pub mod arch;
pub mod heap;
pub mod record;
#[allow(unsafe_code)]
pub mod ring;
pub mod session;
