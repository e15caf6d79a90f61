//! Noticing work that has fallen into step with the kernel's tick. This is arithmetic only.
//!
//! Kernel time can be sampled only at the tick, whose phase we cannot change. But a perf event measures user time at
//! other moments, and a thread's clock less that is its true kernel time. Aliasing makes the ticks miss this by more than
//! chance allows, in window after window.

use profile::Note;

/// The length of a window, in the steps in which time is seen.
const WINDOW_GRAINS: u64 = 60;
/// A thread that runs less may fall between the ticks, which is a loss with a cause of its own.
const BUSY_SHARE: f64 = 0.4;
/// Sampling user time misses this share of a window for reasons of its own.
const USER_ERROR: f64 = 0.03;
/// Chance gives a larger error to one window in a hundred.
const CHANCE_SIGMAS: f64 = 2.5;
const NOTABLE_KERNEL_SHARE: f64 = 0.1;
const NOTABLE_WINDOWS: u32 = 3;
const NOTABLE_WINDOW_SHARE: f64 = 0.15;
const NOTABLE_ERROR: f64 = 0.02;

/// A thread's CPU time at one of its samples, and the time of that sample.
#[derive(Clone, Copy)]
pub struct Reading {
    pub clock_ns: u64,
    pub time_ns: u64,
}

/// One thread's samples since a reading of its clock.
#[derive(Default)]
pub struct Window {
    start: Option<Reading>,
    user_ns: u64,
    kernel_ns: u64,
}

#[derive(Default)]
pub struct Aliasing {
    /// Those with kernel time.
    windows: u32,
    /// Those that chance does not explain, with the sum of their errors and that of the squares.
    outliers: u32,
    error_ns: f64,
    squares: f64,
}

impl Window {
    pub fn add(&mut self, user_ns: u64, kernel_ns: u64) {
        (self.user_ns, self.kernel_ns) =
            (self.user_ns.saturating_add(user_ns), self.kernel_ns.saturating_add(kernel_ns));
    }
}

impl Aliasing {
    /// With a grain above the tick, ticks are kept at random.
    pub fn read_clock(&mut self, window: &mut Window, now: Reading, tick_ns: u64, grain_ns: u64) {
        if let Some(start) = window.start {
            let cpu_ns = now.clock_ns.saturating_sub(start.clock_ns);
            if cpu_ns < WINDOW_GRAINS * grain_ns {
                return;
            }
            if cpu_ns as f64 >= BUSY_SHARE * now.time_ns.saturating_sub(start.time_ns) as f64 {
                self.judge(window, cpu_ns as f64, tick_ns as f64, grain_ns as f64);
            }
        }
        *window = Window { start: Some(now), ..Window::default() };
    }

    fn judge(&mut self, window: &Window, cpu_ns: f64, tick_ns: f64, grain_ns: f64) {
        let true_ns = (cpu_ns - window.user_ns as f64).max(0.0);
        if true_ns < NOTABLE_KERNEL_SHARE * cpu_ns {
            return;
        }
        let binomial = true_ns * (grain_ns - tick_ns * true_ns / cpu_ns);
        let error_ns = window.kernel_ns as f64 - true_ns;
        self.windows += 1;
        if error_ns.powi(2) > CHANCE_SIGMAS.powi(2) * (binomial + (USER_ERROR * cpu_ns).powi(2)) {
            self.outliers += 1;
            self.error_ns += error_ns;
            self.squares += error_ns.powi(2);
        }
    }

    /// Errors that cancel in the kernel's total still move time between its lines, so they count too.
    pub fn note(&self, recorded_ns: u64) -> Option<Note> {
        let error_ns = self.error_ns.abs().max(self.squares.sqrt());
        log::debug!("the ticks were off in {} of {} windows, by {error_ns:.0} ns", self.outliers, self.windows);
        let is_often = self.outliers >= NOTABLE_WINDOWS.max((f64::from(self.windows) * NOTABLE_WINDOW_SHARE) as u32);
        (is_often && error_ns >= NOTABLE_ERROR * recorded_ns as f64)
            .then_some(Note::LockedOnTick { ns: error_ns as u64 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK_NS: u64 = 4_000_000;

    /// Six seconds in rounds whose first 60% are in the kernel.
    fn has_note(mut round_ns: impl FnMut(u64) -> u64) -> bool {
        let (mut aliasing, mut window, mut now_ns) = (Aliasing::default(), Window::default(), 1_000_000);
        while now_ns < 6_000_000_000 {
            let length_ns = round_ns(now_ns);
            let kernel_ns = length_ns * 6 / 10;
            window.add(length_ns - kernel_ns, ((now_ns + kernel_ns) / TICK_NS - now_ns / TICK_NS) * TICK_NS);
            now_ns += length_ns;
            aliasing.read_clock(&mut window, Reading { clock_ns: now_ns, time_ns: now_ns }, TICK_NS, TICK_NS);
        }
        aliasing.note(now_ns).is_some()
    }

    #[test]
    fn rounds_in_step_with_the_tick_are_noticed() {
        assert!([TICK_NS, TICK_NS + 5_000, TICK_NS / 2].into_iter().all(|round_ns| has_note(|_| round_ns)));
    }

    #[test]
    fn other_rounds_are_not() {
        assert!([TICK_NS * 11 / 10, 1_234_567, 700_000_000].into_iter().all(|round_ns| !has_note(|_| round_ns)));
        for seed in 0..200 {
            assert!(!has_note(|now_ns| TICK_NS / 2 + walk::hash::mix(walk::hash::mix(seed, now_ns), 0) % TICK_NS));
        }
    }
}
