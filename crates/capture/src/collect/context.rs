//! What all processes of one recording share.

use std::ffi::c_int;

use profile::Clock;

use super::event::Batch;
use super::ledger::Ledger;
use super::module_files::ModuleFiles;
use super::{Inspectors, Outcome, Settings};
use crate::perf::ThreadClock;
use crate::sys;

/// Descriptors that perf events leave for files.
const SPARE_DESCRIPTORS: u64 = 16;
const SHORTEST_LOOK_PERIOD_NS: u64 = 1_000_000;

pub struct Context {
    pub period_ns: u64,
    pub uses_perf: bool,
    pub is_paused: bool,
    pub has_paused: bool,
    /// So much waits to be unwound that samples are better lost, and counted.
    pub is_behind: bool,
    pub inspectors: Inspectors,
    pub files: ModuleFiles,
    pub pypy: crate::pypy::Calibrations,
    pub ledger: Ledger,
    pub batch: Batch,
    pub outcome: Outcome,
    clock: Clock,
}

impl Context {
    pub fn new(settings: Settings, inspectors: Inspectors) -> Self {
        let (period_ns, is_paused) =
            (1_000_000_000 / u64::from(settings.rate.max(1)), settings.schedule.begins_paused());
        let (files, pypy, batch, outcome) = Default::default();
        Self {
            period_ns,
            uses_perf: settings.uses_perf,
            is_paused,
            has_paused: is_paused,
            is_behind: false,
            inspectors,
            files,
            pypy,
            ledger: Ledger::new(period_ns),
            batch,
            outcome,
            clock: settings.clock,
        }
    }

    pub fn books_waits(&self) -> bool {
        self.clock == Clock::Wall && !self.is_paused
    }

    pub fn look_period_ns(&self) -> u64 {
        self.period_ns.max(SHORTEST_LOOK_PERIOD_NS)
    }

    pub fn start_clock(&mut self, tid: u32, signal: c_int) -> Option<ThreadClock> {
        match ThreadClock::open(tid, self.period_ns, signal) {
            Ok(mut clock) if clock.descriptor() + SPARE_DESCRIPTORS < sys::limit(libc::RLIMIT_NOFILE).rlim_cur => {
                clock.set_running(!self.is_paused);
                return Some(clock);
            }
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            _ => self.outcome.threads_without_perf += 1,
        }
        None
    }
}
