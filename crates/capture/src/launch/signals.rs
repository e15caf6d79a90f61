//! Signals for the waiter are meant for the program, which must get each exactly once.
//!
//! One that was sent to the whole process group, as Ctrl-C is, has reached the program already. The recorder is in that
//! group too and keeps every signal blocked, so it is the witness: what is pending there as well is not passed on.

use std::ffi::c_int;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::ptr;
use std::time::{Duration, Instant};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::sys;

/// Service managers and batch systems signal each process of a job in turn, so the witness may get it a little later.
const GRACE: Duration = Duration::from_millis(20);
/// Two signals for the group that come this close may have merged at the witness, but not at the waiter.
const BURST: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Received {
    pub signal: c_int,
    pub sender: libc::pid_t,
    code: i64,
    /// What `sigqueue` sent along.
    pub value: usize,
}

impl Received {
    /// The terminal signals the whole group.
    pub fn is_from_terminal(&self) -> bool {
        use libc::{SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
        self.code == i64::from(libc::SI_KERNEL)
            && [SIGINT, SIGQUIT, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU].contains(&self.signal)
    }

    /// The kernel's news of our children, or our own write to a recorder that is gone.
    pub fn is_about_us(&self) -> bool {
        (self.signal == libc::SIGCHLD && self.code > 0) || self.sender as u32 == std::process::id()
    }

    /// The program is not reaped before the waiter ends, so the pid is still its own.
    pub fn pass_to(&self, program: u32) {
        if self.code == i64::from(libc::SI_QUEUE) {
            queue(program, self.signal, self.value)
        } else {
            send(program, self.signal)
        }
    }
}

pub fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: all zeros is an empty set, and `sigaddset` checks the number.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

fn handled() -> libc::sigset_t {
    set_of(1..=libc::SIGRTMAX())
}

pub fn take_over() {
    block(1..=libc::SIGRTMAX());
}

pub fn block(signals: impl IntoIterator<Item = c_int>) {
    // SAFETY: it reads one set.
    unsafe { libc::sigprocmask(libc::SIG_BLOCK, &set_of(signals), ptr::null_mut()) };
}

pub fn take(set: &libc::sigset_t, patience: Option<Duration>) -> Option<Received> {
    let timeout = patience.map(|time| libc::timespec { tv_sec: 0, tv_nsec: time.subsec_nanos().into() });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: it reads the set and the timeout, and writes one `siginfo_t`, of which only numbers are read.
    unsafe {
        let info = sys::filled(|info| libc::sigtimedwait(set, info, timeout)).ok()?;
        let value = if info.si_code == libc::SI_QUEUE { info.si_value().sival_ptr as usize } else { 0 };
        Some(Received { signal: info.si_signo, sender: info.si_pid(), code: info.si_code.into(), value })
    }
}

pub fn wait_for_any() -> Option<Received> {
    take(&handled(), None)
}

/// What came before the program existed has not reached it.
pub fn discard_pending() {
    while take(&handled(), Some(Duration::ZERO)).is_some() {}
}

pub fn discard(signal: c_int) {
    take(&set_of([signal]), Some(Duration::ZERO));
}

pub fn send(pid: u32, signal: c_int) {
    // SAFETY: it takes no pointers.
    unsafe { libc::kill(pid as i32, signal) };
}

pub fn queue(pid: u32, signal: c_int, value: usize) {
    // SAFETY: the value is only passed on, never followed.
    unsafe { libc::sigqueue(pid as i32, signal, libc::sigval { sival_ptr: value as _ }) };
}

/// For the waiter. False if the recorder is gone.
pub fn ask_recorder(mut recorder: &UnixStream, received: Received) -> bool {
    recorder.write_all(received.as_bytes()).is_ok()
}

/// For the recorder: answers the waiter until that is gone.
pub fn relay(mut waiter: UnixStream, program: u32) {
    let mut message = [0u8; size_of::<Received>()];
    let mut last_witnessed: Option<(Received, Instant)> = None;
    let mut last_passed: Option<Instant> = None;
    while waiter.read_exact(&mut message).is_ok() {
        let received: Received = zerocopy::transmute!(message);
        // A stream of signals must not pile up behind the wait for a witness.
        let is_stream = last_passed.is_some_and(|time| time.elapsed() < GRACE);
        // Nor may a burst, whose witnesses have merged: its last messages would then seem to come long after it.
        let in_burst = received.signal < libc::SIGRTMIN()
            && last_witnessed.is_some_and(|(seen, time)| seen == received && time.elapsed() < BURST);
        let patience = if is_stream || in_burst { Duration::ZERO } else { GRACE };
        let mut witnessed = std::iter::from_fn(|| take(&set_of([received.signal]), Some(patience)));
        let has_arrived = if witnessed.any(|seen| seen == received) {
            last_witnessed = Some((received, Instant::now()));
            true
        } else {
            in_burst || received.is_from_terminal() || was_cancelled(received.signal)
        };
        // SAFETY: they take no pointers.
        if !has_arrived || unsafe { libc::getpgid(program as i32) != libc::getpgid(0) } {
            received.pass_to(program);
            last_passed = Some(Instant::now());
        }
    }
}

/// The kernel discards a pending `SIGCONT` when a stop signal comes, and the other way round.
fn was_cancelled(signal: c_int) -> bool {
    const STOPS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
    let opposites: &[c_int] = match signal {
        libc::SIGCONT => &STOPS,
        _ if STOPS.contains(&signal) => &[libc::SIGCONT],
        _ => &[],
    };
    // SAFETY: the first call writes one set, and the second reads it.
    unsafe {
        sys::filled(|set| libc::sigpending(set))
            .is_ok_and(|pending| opposites.iter().any(|&opposite| libc::sigismember(&pending, opposite) == 1))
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
