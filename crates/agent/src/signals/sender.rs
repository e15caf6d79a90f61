//! Telling our signals from the program's.

use core::ffi::c_int;

use libc::siginfo_t;

use crate::thread::RELEASE_CODE;
use crate::timer;
use crate::triggers::Clock;

/// The code of a signal that a descriptor sends, as perf events do.
const POLL_IN: c_int = 1;

pub enum Sender {
    Clock(Clock),
    /// One of the program's own signals was held back, and this thread may now take it.
    Release,
    Program,
}

pub fn sender(info: &siginfo_t) -> Sender {
    // SAFETY: this only reads a word of the structure.
    match (info.si_code, unsafe { info.si_value() }.sival_ptr as usize) {
        (POLL_IN, _) => Sender::Clock(Clock::Perf),
        (libc::SI_TIMER, timer::VALUE) => Sender::Clock(Clock::Timer),
        (RELEASE_CODE, _) => Sender::Release,
        _ => Sender::Program,
    }
}
