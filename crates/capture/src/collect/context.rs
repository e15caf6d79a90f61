//! What all processes of one recording share.

use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::Arc;

use profile::{Clock, LossCause};
use runtimes::Locators;

use super::accounting::Accounting;
use super::aliasing::Aliasing;
use super::event::Batch;
use super::exits::Exits;
use super::module_files::ModuleFiles;
use super::rate::Rate;
use super::{Event, Outcome, Settings};
use crate::outside::Punctuality;
use crate::perf::ThreadClock;
use crate::sys;

/// Descriptors that perf events leave for files.
const SPARE_DESCRIPTORS: u64 = 16;
const LONGEST_DELIVERY_NS: u64 = 200_000;
const SHORTEST_LOOK_PERIOD_NS: u64 = 1_000_000;

pub struct Context {
    /// The period of the start, in which agents count their perf events' signals.
    nominal_ns: u64,
    pub period_ns: u64,
    look_period_ns: u64,
    rate: Rate,
    pub uses_perf: bool,
    pub samples_allocations: bool,
    pub is_paused: bool,
    pub has_paused: bool,
    /// So much waits to be unwound that samples are better lost, and counted.
    pub is_behind: bool,
    pub locators: Locators,
    pub search_folders: Arc<[PathBuf]>,
    pub files: ModuleFiles,
    pub accounting: Accounting,
    pub aliasing: Aliasing,
    pub exits: Exits,
    pub punctuality: Punctuality,
    pub batch: Batch,
    pub outcome: Outcome,
    clock: Clock,
}

/// What is left of a context when the collector's thread has ended.
pub struct Tally {
    pub accounting: Accounting,
    pub has_paused: bool,
    pub outcome: Outcome,
}

impl Context {
    pub fn new(settings: Settings, search_folders: Vec<PathBuf>) -> Self {
        let (period_ns, is_paused) =
            (1_000_000_000 / u64::from(settings.rate.max(1)), settings.schedule.begins_paused());
        let (files, aliasing, exits, punctuality, batch, outcome) = Default::default();
        Self {
            nominal_ns: period_ns,
            period_ns,
            look_period_ns: period_ns,
            rate: Rate::new(period_ns, settings.is_rate_auto, sys::now_ns()),
            uses_perf: settings.uses_perf,
            samples_allocations: settings.allocation_interval.is_some(),
            is_paused,
            has_paused: is_paused,
            is_behind: false,
            locators: Locators::default(),
            search_folders: search_folders.into(),
            files,
            accounting: Accounting::new(period_ns),
            aliasing,
            exits,
            punctuality,
            batch,
            outcome,
            clock: settings.clock,
        }
    }

    pub fn into_tally(mut self) -> Tally {
        if let Some(note) = self.aliasing.note(self.accounting.recorded_ns()) {
            self.outcome.notes.push(note);
            self.accounting.reassign(LossCause::StartAndExit, LossCause::BetweenTicks);
        }
        self.outcome.notes.extend(self.punctuality.note());
        Tally { accounting: self.accounting, has_paused: self.has_paused, outcome: self.outcome }
    }

    pub fn books_waits(&self) -> bool {
        self.clock >= Clock::Wall && !self.is_paused
    }

    pub fn books_tasks(&self) -> bool {
        self.clock == Clock::Async && !self.is_paused
    }

    /// Whether the delivery of one signal can last until the next is due, as it does in slow virtual machines.
    pub fn signals_may_overlap(&self) -> bool {
        self.uses_perf && self.period_ns < LONGEST_DELIVERY_NS
    }

    pub fn look_period_ns(&self) -> u64 {
        self.look_period_ns.max(SHORTEST_LOOK_PERIOD_NS)
    }

    /// Brings the periods in line with what has been sampled, and tells whether that on the CPU has changed.
    pub fn update_periods(&mut self) -> bool {
        self.look_period_ns = self.rate.look_period_ns(sys::now_ns());
        let period_ns = self.rate.period_ns(sys::now_ns(), self.accounting.recorded_ns());
        let has_changed = std::mem::replace(&mut self.period_ns, period_ns) != period_ns;
        if has_changed {
            log::debug!("the period is now {period_ns} ns");
            self.accounting.allow_for(period_ns);
            self.batch.events.push((0, Event::Period { ns: period_ns }));
        }
        has_changed
    }

    pub fn restart_rate(&mut self) {
        self.rate.restart(sys::now_ns(), self.accounting.recorded_ns());
    }

    pub fn start_clock(&mut self, tid: u32, signal: c_int) -> Option<ThreadClock> {
        match ThreadClock::open(tid, self.nominal_ns, self.period_ns, signal) {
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
