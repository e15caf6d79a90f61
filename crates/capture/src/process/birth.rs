//! Since when a process can have loaded code.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::sys;

/// `PF_FORKNOEXEC`
const FORKED_WITHOUT_EXEC: u64 = 0x40;
/// The unit of the start time in `stat`, which is rounded down.
const TICK: Duration = Duration::from_millis(10);
const MAX_GENERATIONS: usize = 64;

/// When the process started, or else the ancestor whose memory it has inherited.
pub fn born(pid: u32) -> Option<SystemTime> {
    let lineage = std::iter::successors(Birth::of(pid), |child| Birth::of(child.forked_from?));
    let since_boot = lineage.take(MAX_GENERATIONS).last()?.since_boot + TICK;
    SystemTime::now().checked_sub(Duration::from_nanos(sys::since_boot_ns()?).saturating_sub(since_boot))
}

struct Birth {
    since_boot: Duration,
    /// Its parent, unless it has run another program since.
    forked_from: Option<u32>,
}

impl Birth {
    fn of(pid: u32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name may hold brackets itself. The fields after it are numbered from 3 in proc(5).
        let after_name = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        let field = |number: usize| after_name.split_whitespace().nth(number - 3)?.parse::<u64>().ok();
        let parent = u32::try_from(field(4)?).ok()?;
        // An orphan's new parent is not the one that it was forked from.
        let executable = |pid| fs::read_link(format!("/proc/{pid}/exe")).ok();
        let is_copy = field(9)? & FORKED_WITHOUT_EXEC != 0 && executable(parent) == executable(pid);
        let since_boot = Duration::from_millis(field(22)?.checked_mul(TICK.as_millis() as u64)?);
        Some(Self { since_boot, forked_from: is_copy.then_some(parent) })
    }
}
