//! Undoing what being traced does to system calls.
//!
//! The kernel discards a signal that a program ignores, such as `SIGCHLD`, unless the program is traced. Then the
//! signal ends the call that it finds. Most calls start again by themselves, and the rest are made to here.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use walk::Memory;

use super::ptrace;
use crate::arch::{EPOLL_WAITS, SavedRegisters};
use crate::process::procfs::Status;
use crate::{ProcessMemory, sys};

/// The kernel's own `ERESTARTNOHAND`: start the call again, unless a handler runs first.
const RESTART: i64 = -514;
/// A long read must end at some time, however many signals come.
const MAX_REREADS: u32 = 64;

/// A call that we have restarted, and follow to its end.
pub struct Restarted {
    number: i64,
    /// Its timeout counts anew with each restart, so we keep the time ourselves.
    deadline_ns: Option<u64>,
    has_expired: bool,
    count: u32,
}

impl Restarted {
    /// It is so only once. The call must then be interrupted.
    pub fn expires(&mut self, now_ns: u64) -> bool {
        let is_late = self.deadline_ns.is_some_and(|deadline_ns| now_ns >= deadline_ns);
        is_late && !std::mem::replace(&mut self.has_expired, true)
    }

    pub fn has_expired(&self) -> bool {
        self.has_expired
    }
}

/// For a thread that has stopped for something that it would not have noticed. `began_ns` tells a time at which the
/// call had already begun.
pub fn mend(
    tid: u32,
    mut registers: SavedRegisters,
    restarted: &mut Option<Restarted>,
    began_ns: impl FnOnce() -> u64,
) {
    let Some(number) = registers.call().filter(|&number| was_cut_short(tid, number, &registers)) else { return };
    let now_ns = sys::now_ns();
    let timeout = timeout(tid, number, &registers.arguments());
    let deadline_ns = timeout.map(|(timeout_ns, _)| began_ns().saturating_add(timeout_ns));
    let known = restarted.take().filter(|call| call.number == number);
    let call = restarted.insert(known.unwrap_or(Restarted { number, deadline_ns, has_expired: false, count: 0 }));
    call.count += 1;
    match timeout.filter(|_| call.deadline_ns.is_some_and(|deadline_ns| now_ns >= deadline_ns)) {
        Some((_, result)) => {
            registers.set_result(result);
            *restarted = None;
        }
        None if registers.result() > 0 && call.count > MAX_REREADS => return *restarted = None,
        None => registers.set_result(RESTART),
    }
    ptrace::set_registers(tid, &registers);
}

/// For a thread that has stopped at the start or the end of a call.
pub fn follow(tid: u32, registers: SavedRegisters, restarted: &mut Option<Restarted>) {
    let is_entering = registers.result() == -i64::from(libc::ENOSYS);
    let goes_on = |number| registers.call() == Some(number) && (is_entering || was_cut_short(tid, number, &registers));
    restarted.take_if(|call| !goes_on(call.number));
}

/// Whether the kernel would have discarded the signal.
pub fn is_ignored(tid: u32, signal: i32) -> bool {
    let by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT].contains(&signal);
    Status::of(tid)
        .is_some_and(|its| its.has_signal("SigIgn", signal) || by_default && !its.has_signal("SigCgt", signal))
}

fn was_cut_short(tid: u32, number: i64, registers: &SavedRegisters) -> bool {
    let ([first, second, third, ..], result) = (registers.arguments(), registers.result());
    match number {
        // The first has closed its descriptor all the same. The second only puts back an earlier call's result.
        libc::SYS_close | libc::SYS_rt_sigreturn => false,
        _ if result == -i64::from(libc::EINTR) => true,
        libc::SYS_getrandom => (1..second.min(i32::MAX as u64 / 2) as i64).contains(&result),
        libc::SYS_read => (1..third.min(i32::MAX as u64 / 2) as i64).contains(&result) && is_endless(tid, first),
        _ => false,
    }
}

/// `/dev/zero`, `/dev/full`, `/dev/random` and `/dev/urandom`: only a signal ends a read early, and none is missed.
fn is_endless(tid: u32, descriptor: u64) -> bool {
    fs::metadata(format!("/proc/{tid}/fd/{}", descriptor as u32)).is_ok_and(|file| {
        file.file_type().is_char_device() && [5, 7, 8, 9].map(|minor| libc::makedev(1, minor)).contains(&file.rdev())
    })
}

/// The time after which the call gives up, and what it returns then.
fn timeout(tid: u32, number: i64, arguments: &[u64; 6]) -> Option<(u64, i64)> {
    let stored = |address: u64| {
        let [seconds, nanoseconds]: [u64; 2] = ProcessMemory { pid: tid }.value(address)?;
        Some(seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds))
    };
    let again = -i64::from(libc::EAGAIN);
    match number {
        _ if EPOLL_WAITS.contains(&number) => Some((u64::try_from(arguments[3] as i32).ok()? * 1_000_000, 0)),
        libc::SYS_epoll_pwait2 => Some((stored(arguments[3])?, 0)),
        libc::SYS_io_getevents => Some((stored(arguments[4])?, 0)),
        libc::SYS_rt_sigtimedwait => Some((stored(arguments[2])?, again)),
        libc::SYS_semtimedop => Some((stored(arguments[3])?, again)),
        _ => None,
    }
}
