//! Telling a library's pool from its background threads, which work whether or not anybody is inside the library.

/// A pool spins for a little after its work.
const LEAST_OWN_WORK_NS: u64 = 10_000_000;
/// A thread has work of its own unless a caller makes it this many times as busy.
const LEAST_RISE: f64 = 3.0;
/// Within so short a time, any thread may have a CPU to itself.
const SLICE_NS: u64 = 100_000_000;
/// So long without a caller shows what a thread does then.
const ENOUGH_ALONE_NS: u64 = 300_000_000;

#[derive(Debug, Default)]
struct Phase {
    cpu_ns: u64,
    elapsed_ns: u64,
}

/// How busy one thread has been without a caller, and with one.
#[derive(Debug, Default)]
pub struct Duty([Phase; 2]);

impl Duty {
    pub fn add(&mut self, has_caller: bool, cpu_ns: u64, elapsed_ns: u64) {
        let phase = &mut self.0[usize::from(has_caller)];
        phase.cpu_ns = phase.cpu_ns.saturating_add(cpu_ns);
        phase.elapsed_ns = phase.elapsed_ns.saturating_add(elapsed_ns);
    }

    pub fn is_known(&self) -> bool {
        self.0[0].elapsed_ns >= ENOUGH_ALONE_NS
    }

    pub fn has_own_work(&self) -> bool {
        let [alone, called] = &self.0;
        let busy = |phase: &Phase| phase.cpu_ns as f64 / phase.elapsed_ns.saturating_add(SLICE_NS) as f64;
        alone.cpu_ns >= LEAST_OWN_WORK_NS && busy(called) <= LEAST_RISE * busy(alone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_own_work(alone_ms: (u64, u64), called_ms: (u64, u64)) -> bool {
        let mut duty = Duty::default();
        duty.add(false, alone_ms.0 * 1_000_000, alone_ms.1 * 1_000_000);
        duty.add(true, called_ms.0 * 1_000_000, called_ms.1 * 1_000_000);
        duty.has_own_work()
    }

    #[test]
    fn a_thread_that_is_as_busy_without_a_caller_has_work_of_its_own() {
        assert!(has_own_work((100, 100), (5000, 5000)));
        assert!(has_own_work((50, 1000), (60, 1000)));
        assert!(!has_own_work((50, 1000), (900, 1000)));
        assert!(!has_own_work((12, 10), (900, 1000)));
        assert!(!has_own_work((2, 2), (900, 1000)));
    }
}
