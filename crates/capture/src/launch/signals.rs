//! Signals for the waiter are meant for the program, which must get each exactly once.
//!
//! One that was sent to the whole process group, as Ctrl-C is, has reached the program already. The recorder is in that
//! group too and keeps every signal blocked, so it is the witness: what is pending there as well is not passed on.

use std::ffi::c_int;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::ptr;

use crate::sys;

/// These stop and continue us along with the program, so that the shell's job control works.
const JOB_CONTROL: [c_int; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

#[derive(Clone, Copy, PartialEq)]
pub struct Received {
    pub signal: c_int,
    sender: libc::pid_t,
}

impl Received {
    /// The terminal signals the whole group.
    pub fn is_from_terminal(&self) -> bool {
        self.sender == 0 && [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH].contains(&self.signal)
    }
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: all zeros is an empty set, and `sigaddset` checks the number.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

fn handled() -> libc::sigset_t {
    set_of((1..=libc::SIGRTMAX()).filter(|signal| !JOB_CONTROL.contains(signal)))
}

pub fn take_over() {
    // SAFETY: it reads one set. An ignored `SIGCHLD` would make the kernel discard the program's status.
    unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &handled(), ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

fn take(set: &libc::sigset_t, waits: bool) -> Option<Received> {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let timeout = if waits { ptr::null() } else { &raw const at_once };
    // SAFETY: it reads the set and the timeout, and writes one `siginfo_t`, of which only numbers are read.
    unsafe {
        let info = sys::filled(|info| libc::sigtimedwait(set, info, timeout)).ok()?;
        Some(Received { signal: info.si_signo, sender: info.si_pid() })
    }
}

pub fn wait_for_any() -> Option<Received> {
    take(&handled(), true)
}

/// What came before the program existed has not reached it.
pub fn discard_pending() {
    while take(&handled(), false).is_some() {}
}

pub fn send(pid: u32, signal: c_int) {
    // SAFETY: it takes no pointers. The program is not reaped before the waiter ends, so the pid is still its own.
    unsafe { libc::kill(pid as i32, signal) };
}

/// For the waiter. False if the recorder is gone.
pub fn ask_recorder(mut recorder: &UnixStream, received: Received) -> bool {
    let message: [u8; 8] = zerocopy::transmute!([received.signal, received.sender]);
    recorder.write_all(&message).is_ok()
}

/// For the recorder: answers the waiter until that is gone.
pub fn relay(mut waiter: UnixStream, program: u32) {
    let mut message = [0u8; 8];
    while waiter.read_exact(&mut message).is_ok() {
        let [signal, sender]: [c_int; 2] = zerocopy::transmute!(message);
        let witnessed = take(&set_of([signal]), false) == Some(Received { signal, sender });
        // SAFETY: they take no pointers.
        if !witnessed || unsafe { libc::getpgid(program as i32) != libc::getpgid(0) } {
            send(program, signal);
        }
    }
}

/// Ends this process by a signal, without a core dump of its own.
pub fn die_of(signal: c_int) {
    // SAFETY: the process is about to end.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([signal]), ptr::null_mut());
        libc::raise(signal);
    }
}
