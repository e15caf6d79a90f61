//! The library that is preloaded into the profiled program, and takes samples in a signal handler.
//!
//! It lives in other people's processes, so it allocates nothing from the heap, waits for nothing, leaves no descriptor
//! open, keeps `errno`, and reads the program's memory only under a fault guard. Without a session it passes every
//! call straight on.

#![no_std]

// Only the `agent` profile builds the real library. The others merely check it, and need the standard panic runtime.
#[cfg(panic = "unwind")]
extern crate std;

mod actions;
mod arch;
mod channel;
mod connection;
mod discovery;
mod dynamic;
mod exec;
mod exit;
mod gate;
mod guard;
mod heap;
mod io_uring;
mod late;
mod libc_next;
mod lifecycle;
mod loader;
mod marks;
mod numba;
mod process;
mod pypy_log;
mod sampler;
mod signals;
mod startup;
mod sys;
mod text;
mod thread;
mod timer;
mod triggers;
mod try_lock;

// Before glibc 2.34, the first two are libraries of their own.
#[link(name = "pthread")]
#[link(name = "dl")]
#[link(name = "c")]
unsafe extern "C" {}

/// Any hook may be the first to run, so the lowest module needs this one way up.
const START: fn() = || _ = startup::start();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        process::current();
    }
    construct
};

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}
