//! Undoing what being traced does to system calls.
//!
//! The kernel discards a signal that a program ignores, such as `SIGCHLD`, unless the program is traced. Then the
//! signal ends the call that it finds. Most calls start again by themselves, and the rest are made to here.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use walk::Memory;

use crate::arch::{self, SavedRegisters};
use crate::process::procfs::Status;
use crate::{ProcessMemory, sys};

/// A long read must end at some time, however many signals come.
const MAX_REREADS: u32 = 64;
/// A handler that makes more calls than this is not followed to its end.
const MAX_CALLS_OF_HANDLER: u32 = 64;

/// A call that one of the program's own signals has ended, and that must stay ended. It is needed where the registers do
/// not [tell](SavedRegisters::TELLS_RETURN_FROM_HANDLER), and lasts until the thread goes on to another call.
pub struct RightlyEnded {
    sp: u64,
    calls: u32,
}

impl RightlyEnded {
    pub fn at(registers: &SavedRegisters) -> Option<Self> {
        let is_needed = !SavedRegisters::TELLS_RETURN_FROM_HANDLER && registers.is_in_call();
        is_needed.then(|| Self { sp: registers.general().sp(), calls: 0 })
    }

    pub fn is_at(&self, registers: &SavedRegisters) -> bool {
        registers.general().sp() == self.sp
    }

    /// For a thread that has stopped at the start or the end of a call.
    pub fn is_over(&mut self, registers: &SavedRegisters) -> bool {
        self.calls += u32::from(is_entering(registers));
        is_entering(registers) && (self.calls > MAX_CALLS_OF_HANDLER || self.is_at(registers))
    }
}

/// A call that we have restarted, and follow to its end.
pub struct Restarted {
    number: i64,
    /// Its timeout counts anew with each restart, so we keep the time ourselves.
    deadline_ns: Option<u64>,
    has_expired: bool,
    count: u32,
    /// The registers with which it had ended, until it has begun again.
    ended_with: Option<SavedRegisters>,
}

impl Restarted {
    /// One of the program's handlers is about to run, and that does end the call.
    pub fn cancel(self, registers: &SavedRegisters) {
        self.ended_with.iter().for_each(|before| registers.cancel_restart(before));
    }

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
/// call with that number and those arguments had already begun.
pub fn mend(
    tid: u32,
    registers: SavedRegisters,
    restarted: &mut Option<Restarted>,
    began_ns: impl FnOnce((i64, [u64; 6])) -> u64,
) {
    let Some((number, arguments)) = cut_short(tid, &registers) else { return };
    let now_ns = sys::now_ns();
    let timeout = timeout(tid, number, &arguments);
    let deadline_ns = timeout.map(|(timeout_ns, _)| began_ns((number, arguments)).saturating_add(timeout_ns));
    let known = restarted.take().filter(|call| call.number == number);
    let call = restarted.insert(known.unwrap_or(Restarted {
        number,
        deadline_ns,
        has_expired: false,
        count: 0,
        ended_with: None,
    }));
    call.count += 1;
    match timeout.filter(|_| call.deadline_ns.is_some_and(|deadline_ns| now_ns >= deadline_ns)) {
        Some((_, result)) => {
            registers.set_result(result);
            *restarted = None;
        }
        None if registers.result() > 0 && call.count > MAX_REREADS => *restarted = None,
        None => {
            call.ended_with = Some(registers);
            registers.restart(&arguments);
        }
    }
}

/// For a thread that has stopped at the start or the end of a call, before anything is mended.
pub fn follow(tid: u32, registers: &SavedRegisters, restarted: &mut Option<Restarted>) {
    let goes_on =
        |number| registers.call() == Some(number) && (is_entering(registers) || cut_short(tid, registers).is_some());
    restarted.take_if(|call| !goes_on(call.number));
    restarted.iter_mut().for_each(|call| call.ended_with = None);
}

fn is_entering(registers: &SavedRegisters) -> bool {
    registers.result() == -i64::from(libc::ENOSYS)
}

/// Whether the kernel would have discarded the signal.
pub fn is_ignored(tid: u32, signal: i32) -> bool {
    let by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT].contains(&signal);
    Status::of(tid)
        .is_some_and(|its| its.has_signal("SigIgn", signal) || by_default && !its.has_signal("SigCgt", signal))
}

/// The number and the arguments of the call that the thread is leaving, if a signal has ended that.
fn cut_short(tid: u32, registers: &SavedRegisters) -> Option<(i64, [u64; 6])> {
    let (number, result) = (registers.call()?, registers.result());
    let is_short = |len: u64| (1..len.min(i32::MAX as u64 / 2) as i64).contains(&result);
    let arguments = match number {
        // The first has closed its descriptor all the same. The second only puts back an earlier call's result.
        libc::SYS_close | libc::SYS_rt_sigreturn => None,
        _ if result == -i64::from(libc::EINTR) => registers.arguments(),
        libc::SYS_getrandom => registers.arguments().filter(|&[_, len, ..]| is_short(len)),
        libc::SYS_read => registers.arguments().filter(|&[file, _, len, ..]| is_short(len) && is_endless(tid, file)),
        _ => None,
    };
    Some((number, arguments?))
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
    match arch::newer_form(number, arguments).0 {
        libc::SYS_epoll_pwait => Some((u64::try_from(arguments[3] as i32).ok()? * 1_000_000, 0)),
        libc::SYS_epoll_pwait2 => Some((stored(arguments[3])?, 0)),
        libc::SYS_io_getevents => Some((stored(arguments[4])?, 0)),
        libc::SYS_rt_sigtimedwait => Some((stored(arguments[2])?, again)),
        libc::SYS_semtimedop => Some((stored(arguments[3])?, again)),
        _ => None,
    }
}
