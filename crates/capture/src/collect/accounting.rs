//! Holding the samples against the kernel's own count of CPU time.
//!
//! A program can hide from us: by blocking our signal with a raw system call, by starting threads or programs that the
//! agent cannot enter, or by working only between ticks. That time must show as lost, with its cause.

use std::collections::BTreeMap;

use profile::{Loss, LossCause};

use super::Outcome;
use crate::sys;

/// Less lost time than this is within the noise of a profile, and needs no explanation.
const NOTABLE_SHARE: f64 = 0.02;

/// One process, across its `exec`s.
#[derive(Default)]
pub struct Account {
    /// As last read from the kernel.
    pub cpu_ns: u64,
    /// The weight of its samples, lost ones too.
    pub recorded_ns: u64,
    /// The part of the kernel's count that was never to be sampled.
    pub exempt_ns: u64,
    /// Why samples are missing, if that was seen while the process lived.
    pub cause: Option<LossCause>,
}

impl Account {
    /// What its samples do not explain, be it by chance.
    pub fn lacking_ns(&self) -> u64 {
        self.cpu_ns.saturating_sub(self.exempt_ns).saturating_sub(self.recorded_ns)
    }

    /// Reads the kernel's count. What was used while sampling was paused is not missed.
    pub fn read(&mut self, pid: u32, was_paused: bool) -> Option<()> {
        let cpu_ns = sys::process_cpu_ns(pid)?;
        if was_paused {
            self.recorded_ns = self.recorded_ns.saturating_add(cpu_ns.saturating_sub(self.cpu_ns));
        }
        self.cpu_ns = cpu_ns;
        Some(())
    }
}

pub struct Accounting {
    /// The largest step in which time is seen.
    grain_ns: u64,
    recorded_ns: u64,
    lost_ns: BTreeMap<LossCause, u64>,
    /// What processes lacked for a known cause, where chance could explain it in each alone.
    suspected_ns: BTreeMap<LossCause, u64>,
    /// What explains the time that no process accounts for.
    pub remaining_cause: LossCause,
    pub corrupt_rings: u32,
}

impl Accounting {
    pub fn new(period_ns: u64) -> Self {
        Self {
            grain_ns: period_ns.max(sys::tick_ns()),
            recorded_ns: 0,
            lost_ns: BTreeMap::new(),
            suspected_ns: BTreeMap::new(),
            remaining_cause: LossCause::StartAndExit,
            corrupt_rings: 0,
        }
    }

    pub fn grain_ns(&self) -> u64 {
        self.grain_ns
    }

    pub fn allow_for(&mut self, period_ns: u64) {
        self.grain_ns = self.grain_ns.max(period_ns);
    }

    pub fn recorded_ns(&self) -> u64 {
        self.recorded_ns
    }

    pub fn record(&mut self, account: &mut Account, weight_ns: u64) {
        account.recorded_ns = account.recorded_ns.saturating_add(weight_ns);
        self.recorded_ns = self.recorded_ns.saturating_add(weight_ns);
    }

    pub fn unexplained_in(&self, account: &Account) -> u64 {
        self.shortfall(account.cpu_ns.saturating_sub(account.exempt_ns), account.recorded_ns)
    }

    /// Notes the cause of time that is booked as lost.
    pub fn blame(&mut self, cause: LossCause, ns: u64) {
        if ns > 0 {
            let sum_ns = self.lost_ns.entry(cause).or_default();
            *sum_ns = sum_ns.saturating_add(ns);
        }
    }

    /// Another cause has turned out to explain what was blamed on `old`, and what would be.
    pub fn reassign(&mut self, old: LossCause, new: LossCause) {
        let ns = self.lost_ns.remove(&old).unwrap_or(0);
        self.blame(new, ns);
        if self.remaining_cause == old {
            self.remaining_cause = new;
        }
    }

    /// The time that is missing from a process which has ended. The caller books it.
    pub fn close(&mut self, account: &Account) -> u64 {
        let missing_ns = self.unexplained_in(account);
        self.blame(account.cause.unwrap_or(LossCause::StartAndExit), missing_ns);
        if let Some(cause) = account.cause.filter(|_| missing_ns == 0) {
            let sum_ns = self.suspected_ns.entry(cause).or_default();
            *sum_ns = sum_ns.saturating_add(account.lacking_ns());
        }
        missing_ns
    }

    /// The part of the whole run's time that no process accounts for.
    pub fn close_all(&mut self, total_cpu_ns: u64) -> u64 {
        let missing_ns = self.shortfall(total_cpu_ns, self.recorded_ns);
        self.recorded_ns = self.recorded_ns.saturating_add(missing_ns);
        let is_open = self.remaining_cause == LossCause::StartAndExit;
        let suspect = self.suspected_ns.iter().find(|&(_, &ns)| is_open && ns > missing_ns / 2);
        self.blame(suspect.map_or(self.remaining_cause, |(&cause, _)| cause), missing_ns);
        missing_ns
    }

    /// Adds the main causes of lost time, the largest first.
    pub fn explain(&self, outcome: &mut Outcome) {
        log::debug!("lost nanoseconds by cause: {:?}", self.lost_ns);
        outcome.losses.extend((self.corrupt_rings > 0).then_some(Loss::CorruptRings { count: self.corrupt_rings }));
        let all_ns: f64 = self.lost_ns.values().map(|&ns| ns as f64).sum();
        if all_ns < (self.recorded_ns as f64 * NOTABLE_SHARE).max(self.grain_ns as f64) {
            return;
        }
        // The ptrace engine counts its own causes, which have their own notes.
        let is_explained = outcome.deaf_threads + outcome.denied_processes > 0;
        let mut causes: Vec<_> = self.lost_ns.iter().map(|(&cause, &ns)| (cause, ns)).collect();
        causes.retain(|&(cause, ns)| ns as f64 >= all_ns / 12.0 && !(is_explained && cause == LossCause::StartAndExit));
        causes.sort_by_key(|&(_, ns)| std::cmp::Reverse(ns));
        outcome.losses.extend(causes.into_iter().map(|(cause, ns)| Loss::Time { ns, cause }));
    }

    /// Nothing, unless more is missing than chance explains.
    fn shortfall(&self, cpu_ns: u64, recorded_ns: u64) -> u64 {
        let (cpu, grain) = (cpu_ns as f64, self.grain_ns as f64);
        let chance = 3.0 * (cpu * grain).sqrt() + 0.02 * cpu + 2.0 * grain;
        Some(cpu_ns.saturating_sub(recorded_ns)).filter(|&missing| missing as f64 > chance).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A thousand processes lack 4 ms each, which is within chance for one.
    fn cause_of_small_losses(cause: Option<LossCause>) -> Vec<LossCause> {
        let mut accounting = Accounting::new(MS);
        for _ in 0..1000 {
            assert_eq!(accounting.close(&Account { cpu_ns: 4 * MS, cause, ..Account::default() }), 0);
        }
        assert_eq!(accounting.close_all(4000 * MS), 4000 * MS);
        accounting.lost_ns.into_keys().collect()
    }

    #[test]
    fn small_losses_that_add_up_keep_their_cause() {
        assert_eq!(cause_of_small_losses(Some(LossCause::IoUringThreads)), [LossCause::IoUringThreads]);
        assert_eq!(cause_of_small_losses(None), [LossCause::StartAndExit]);
    }
}
