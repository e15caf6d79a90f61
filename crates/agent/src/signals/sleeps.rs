//! libc's waits that fail with `EINTR` after any handler. Where CPU timers are emulated, as under gVisor, a timer's
//! signal can come after its thread has gone to sleep, so it is blocked for their duration. Elsewhere they pass through.

use core::ffi::{c_int, c_uint};

use libc::{clockid_t, epoll_event, fd_set, nfds_t, pollfd, sem_t, timespec, timeval};

use crate::{libc_next, sys, timer};

#[inline(always)]
pub fn undisturbed<T>(wait: impl FnOnce() -> T) -> T {
    if timer::is_emulated() { without_timer(wait) } else { wait() }
}

/// Out of line, so that the usual way is a tail call, which leaves no frame of ours.
#[cold]
#[inline(never)]
fn without_timer<T>(wait: impl FnOnce() -> T) -> T {
    sys::with_blocked(sys::bit(timer::signal()), wait)
}

macro_rules! undisturbed_waits {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the program's own arguments.
            undisturbed(move || unsafe { libc_next::$name($($argument),*) })
        }
    )*};
}

undisturbed_waits! {
    fn poll(files: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int;
    fn __poll_chk(files: *mut pollfd, count: nfds_t, timeout: c_int, bytes: usize) -> c_int;
    fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, error: *mut fd_set, timeout: *mut timeval) -> c_int;
    fn epoll_wait(epoll: c_int, events: *mut epoll_event, count: c_int, timeout: c_int) -> c_int;
    fn nanosleep(time: *const timespec, rest: *mut timespec) -> c_int;
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, rest: *mut timespec) -> c_int;
    fn usleep(microseconds: c_uint) -> c_int;
    fn sleep(seconds: c_uint) -> c_uint;
    fn pause() -> c_int;
    fn sem_timedwait(semaphore: *mut sem_t, deadline: *const timespec) -> c_int;
    fn sem_clockwait(semaphore: *mut sem_t, clock: clockid_t, deadline: *const timespec) -> c_int;
}
