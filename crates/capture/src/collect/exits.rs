//! The CPU time that processes take to exit, which no signal can sample. This is arithmetic only.
//!
//! It is what the kernel has counted for a process, less what was sampled. For one short process that is mostly the
//! error of sampling, so the errors of all that have one name are left to cancel. No process is charged more than the
//! time that has passed from the start of such exits to their reaping.

use rustc_hash::FxHashMap;

/// A child may be reaped before it has been noticed, or noticed to be gone before its parent has told of it.
const KEPT_NS: u64 = 1_000_000_000;
const MAX_NAMES: usize = 4096;
/// One process's error of sampling counts up to this many of the steps in which time is seen.
const ERROR_GRAINS: i64 = 4;

#[derive(Clone, Copy)]
pub struct Reaped {
    /// 0 if the parent does not know it.
    pub pid: u32,
    pub parent_pid: u32,
    pub time_ns: u64,
    /// With that of the children which it had reaped itself.
    pub cpu_ns: u64,
}

#[derive(Default)]
pub struct Exits {
    /// Oldest first.
    reaped: Vec<Reaped>,
    balances: FxHashMap<String, Balance>,
}

#[derive(Default)]
struct Balance {
    unsampled_ns: i64,
    elapsed_ns: i64,
}

impl Exits {
    pub fn add(&mut self, reaped: Reaped) {
        self.reaped.push(reaped);
    }

    pub fn forget_old(&mut self, now_ns: u64) {
        self.reaped.retain(|reaped| now_ns.abs_diff(reaped.time_ns) < KEPT_NS);
    }

    /// The reaping of a process that began to exit at `exit_ns`.
    pub fn take(&mut self, pid: u32, parent_pid: u32, exit_ns: u64) -> Option<Reaped> {
        let find = |fits: &dyn Fn(&Reaped) -> bool| self.reaped.iter().position(|it| it.time_ns >= exit_ns && fits(it));
        let index = find(&|it| it.pid == pid).or_else(|| find(&|it| it.pid == 0 && it.parent_pid == parent_pid))?;
        Some(self.reaped.remove(index))
    }

    /// What to charge to one exit.
    pub fn charge(&mut self, name: &str, unsampled_ns: i64, elapsed_ns: u64, grain_ns: u64) -> u64 {
        if self.balances.len() >= MAX_NAMES {
            self.balances.clear();
        }
        let (elapsed_ns, error_ns) = (elapsed_ns.min(1 << 60) as i64, ERROR_GRAINS * grain_ns as i64);
        let balance = self.balances.entry(name.to_owned()).or_default();
        balance.unsampled_ns += unsampled_ns.clamp(-error_ns, elapsed_ns + error_ns);
        balance.elapsed_ns += elapsed_ns;
        let charged_ns = balance.unsampled_ns.clamp(0, balance.elapsed_ns);
        balance.unsampled_ns = (balance.unsampled_ns - charged_ns).min(error_ns);
        balance.elapsed_ns = (balance.elapsed_ns - charged_ns).min(error_ns);
        charged_ns as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK_NS: u64 = 4_000_000;

    #[test]
    fn the_errors_of_short_processes_cancel() {
        // Each runs for 0.4 ms, so that one in ten meets a tick, and takes 0.2 ms to exit.
        let mut exits = Exits::default();
        let unsampled_ns = |number| 600_000 - if number % 10 == 3 { TICK_NS as i64 } else { 0 };
        let charged_ns: u64 = (0..1000).map(|number| exits.charge("a", unsampled_ns(number), 300_000, TICK_NS)).sum();
        assert!(charged_ns.abs_diff(200_000_000) < TICK_NS, "{charged_ns}");
    }

    #[test]
    fn time_that_was_missed_earlier_is_no_exit() {
        let mut exits = Exits::default();
        assert_eq!(exits.charge("a", 5_000_000_000, 300_000, TICK_NS), 300_000);
        assert_eq!(exits.charge("b", 0, 300_000, TICK_NS), 0);
        assert!(exits.charge("a", 0, 5_000_000_000, TICK_NS) <= 4 * TICK_NS);
    }

    #[test]
    fn a_reaping_without_a_pid_goes_to_the_child_that_ended_just_before() {
        let mut exits = Exits::default();
        for (pid, time_ns) in [(0, 10), (0, 20), (7, 30)] {
            exits.add(Reaped { pid, parent_pid: 1, time_ns, cpu_ns: 0 });
        }
        let mut time_of = |pid, parent_pid, exit_ns| exits.take(pid, parent_pid, exit_ns).map(|it| it.time_ns);
        assert_eq!([time_of(7, 1, 5), time_of(8, 2, 5), time_of(8, 1, 15)], [Some(30), None, Some(20)]);
    }
}
