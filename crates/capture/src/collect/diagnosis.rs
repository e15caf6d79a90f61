//! Finding out why a process with an agent uses more CPU time than its samples explain, while it is there to look at.

use std::path::Path;

use profile::LossCause;

use super::Account;
use crate::process::procfs::{self, Stat, Status};
use crate::sys;

/// What has come from one thread that the agent knows.
#[derive(Clone, Copy, Default)]
pub struct Heard {
    pub recorded_ns: u64,
    /// Whether it has sent a sample since the last look at the process.
    pub is_recent: bool,
}

/// `heard` takes a thread's id as the process numbers it. Nothing if no cause can be seen now.
pub fn cause(
    pid: u32,
    executable: &Path,
    account: &Account,
    signal: i32,
    heard: impl Fn(u32) -> Option<Heard>,
) -> Option<LossCause> {
    // In a chroot, the process knows its executable by a shorter path.
    if procfs::executable(pid).is_some_and(|now| now.file_name() != executable.file_name()) {
        return Some(LossCause::RawExec);
    }
    if Status::of(pid).is_some_and(|status| !status.has_ended() && !status.has_signal("SigCgt", signal)) {
        return Some(LossCause::SignalTaken);
    }
    let missing_ns = account.lacking_ns();
    let suspects = procfs::threads(pid).into_iter().filter_map(|tid| {
        let (stat, status) = (Stat::of_thread(pid, tid)?, Status::of(tid).filter(|status| !status.has_ended())?);
        let heard = heard(status.numbers("NSpid").last().unwrap_or(tid));
        let own_ns = (stat.user_ns + stat.kernel_ns).saturating_sub(heard.unwrap_or_default().recorded_ns);
        let is_blocked = status.has_signal("SigBlk", signal);
        let cause = match heard {
            // The kernel's own workers block every signal.
            None if is_blocked && !stat.name.starts_with(b"iou-") => LossCause::SignalBlocked,
            None => LossCause::UnknownThreads,
            Some(Heard { is_recent: true, .. }) => return None,
            Some(_) if is_blocked => LossCause::SignalBlocked,
            Some(_) if account.cause == Some(LossCause::IoUringThreads) => LossCause::IoUringThreads,
            Some(_) if stat.state == b'R' => LossCause::SignalTaken,
            Some(_) => return None,
        };
        Some((cause, own_ns))
    });
    let mut by_cause = std::collections::BTreeMap::new();
    suspects.for_each(|(cause, ns)| *by_cause.entry(cause).or_insert(0) += ns);
    let worst = by_cause.into_iter().max_by_key(|&(_, ns)| ns).filter(|&(_, ns)| ns >= missing_ns / 2);

    let hides_from_ticks = ticked_ns(pid).is_some_and(|ns| account.cpu_ns.saturating_sub(ns) >= missing_ns / 2);
    match worst.map(|(cause, _)| cause) {
        None | Some(LossCause::SignalTaken) if hides_from_ticks => Some(LossCause::BetweenTicks),
        cause => cause,
    }
}

/// The process's CPU time as the kernel's ticks have counted it: `CPUCLOCK_PROF`.
fn ticked_ns(pid: u32) -> Option<u64> {
    // SAFETY: it writes one `timespec`.
    let time = unsafe { sys::filled(|time| libc::clock_gettime(!(pid as libc::clockid_t) << 3, time)) }.ok()?;
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
