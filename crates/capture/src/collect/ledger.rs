//! Holding the samples against the kernel's own count of CPU time.
//!
//! A program can hide from us: by blocking our signal with a raw system call, by starting threads or programs that the
//! agent cannot enter, or by working only between ticks. That time must show as lost, not vanish.

use crate::sys;

/// One process, across its `exec`s.
#[derive(Default)]
pub struct Account {
    /// As last read from the kernel.
    pub cpu_ns: u64,
    /// The weight of its samples, lost ones too.
    pub recorded_ns: u64,
    /// The part of the kernel's count that was never to be sampled.
    pub exempt_ns: u64,
}

impl Account {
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

pub struct Ledger {
    /// The largest step in which time is seen.
    grain_ns: u64,
    recorded_ns: u64,
}

impl Ledger {
    pub fn new(period_ns: u64) -> Self {
        Self { grain_ns: period_ns.max(sys::tick_ns()), recorded_ns: 0 }
    }

    pub fn grain_ns(&self) -> u64 {
        self.grain_ns
    }

    pub fn record(&mut self, account: &mut Account, weight_ns: u64) {
        account.recorded_ns = account.recorded_ns.saturating_add(weight_ns);
        self.recorded_ns = self.recorded_ns.saturating_add(weight_ns);
    }

    pub fn unexplained_in(&self, account: &Account) -> u64 {
        self.shortfall(account.cpu_ns.saturating_sub(account.exempt_ns), account.recorded_ns)
    }

    pub fn unexplained(&self, total_cpu_ns: u64) -> u64 {
        self.shortfall(total_cpu_ns, self.recorded_ns)
    }

    /// Nothing, unless more is missing than chance explains.
    fn shortfall(&self, cpu_ns: u64, recorded_ns: u64) -> u64 {
        let (cpu, grain) = (cpu_ns as f64, self.grain_ns as f64);
        let chance = 3.0 * (cpu * grain).sqrt() + 0.02 * cpu + 2.0 * grain;
        Some(cpu_ns.saturating_sub(recorded_ns)).filter(|&missing| missing as f64 > chance).unwrap_or(0)
    }
}
