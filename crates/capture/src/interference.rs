//! The time that others take from this machine, and from the control group of what is being recorded.

use std::fs;

use crate::Subject;
use crate::process::cgroup::Throttling;
use crate::trace::Selection;

/// It counts from when it is made.
pub struct Interference {
    throttling: Throttling,
    first_steal_ns: u64,
    first_throttled_ns: u64,
}

impl Interference {
    pub fn on(subject: &Subject) -> Self {
        let attached = match subject {
            Subject::Attached(Selection::Processes(pids)) => pids.first().copied(),
            _ => None,
        };
        // What we start, or what has started us, is in our own group.
        let throttling = Throttling::of(attached.unwrap_or_else(std::process::id)).unwrap_or_default();
        Self { first_steal_ns: steal_ns().unwrap_or(0), first_throttled_ns: throttling.total_ns(), throttling }
    }

    pub fn steal_ns(&self) -> u64 {
        steal_ns().unwrap_or(0).saturating_sub(self.first_steal_ns)
    }

    pub fn throttled_ns(&self) -> u64 {
        self.throttling.total_ns().saturating_sub(self.first_throttled_ns)
    }
}

/// Whether a quota has ever held our own control group back.
pub fn has_been_throttled() -> bool {
    Throttling::of(std::process::id()).is_some_and(|throttling| throttling.total_ns() > 0)
}

fn steal_ns() -> Option<u64> {
    const STEAL_COLUMN: usize = 8;
    const UNIT_NS: u64 = 10_000_000;
    let ticks: u64 = fs::read_to_string("/proc/stat").ok()?.split_whitespace().nth(STEAL_COLUMN)?.parse().ok()?;
    Some(ticks * UNIT_NS)
}
