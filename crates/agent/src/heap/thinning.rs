//! Taking fewer stacks in a loop of temporaries. This is arithmetic only.
//!
//! A loop over arrays of 400 KB meets a sample in nearly every round. While the sampled blocks of one size class come
//! fast and die young, one at random is reported from each run of them, and counts for the run in what was allocated.
//! A block that was left out is missing from the live heap, so only a few megabytes of a class may be so at a time.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

const WINDOW_NS: u64 = 10_000_000;
/// About this many of a class are reported in a window.
const REPORTED_PER_WINDOW: u64 = 8;
/// A block dies young if fewer than this many of its class were sampled in its life.
const YOUTH: u32 = 8;
pub const MOST_HIDDEN_BYTES: u64 = 4 << 20;

pub static CLASSES: Classes = Classes::new();

/// By the logarithm of the size. Threads may race here, which shifts a run and adds a little noise.
pub struct Classes([Class; u64::BITS as usize]);

struct Class {
    window: AtomicU64,
    births: AtomicU32,
    /// What `births` was at the start of the window.
    earlier_births: AtomicU32,
    young_deaths: AtomicU32,
    /// The length of the next runs.
    repeats: AtomicU32,
    /// The current run: its length, how many of it are to come, and that number at the one to be reported.
    run: [AtomicU32; 3],
    hidden_bytes: AtomicU64,
}

pub struct Admission {
    /// For how many samples it is to be reported, or 0 if it is left out.
    pub repeats: u32,
    /// Its position among the samples of its class.
    pub birth: u32,
}

impl Classes {
    pub const fn new() -> Self {
        const fn class() -> Class {
            Class {
                window: AtomicU64::new(0),
                births: AtomicU32::new(0),
                earlier_births: AtomicU32::new(0),
                young_deaths: AtomicU32::new(0),
                repeats: AtomicU32::new(0),
                run: [const { AtomicU32::new(0) }; 3],
                hidden_bytes: AtomicU64::new(0),
            }
        }
        Self([const { class() }; u64::BITS as usize])
    }

    /// Forgets the blocks that are hidden.
    pub fn reset(&self) {
        self.0.iter().for_each(|class| class.hidden_bytes.store(0, Relaxed));
    }

    /// Decides on a sampled block. It stands for about `weight` bytes.
    pub fn admit(&self, size: u64, weight: u64, now_ns: u64, random: u64) -> Admission {
        let class = self.of(size);
        class.advance(now_ns / WINDOW_NS);
        let (birth, repeats) = (class.births.fetch_add(1, Relaxed), class.repeats.load(Relaxed));
        if repeats <= 1 || class.hidden_bytes.load(Relaxed).saturating_add(weight) > MOST_HIDDEN_BYTES {
            return Admission { repeats: 1, birth };
        }
        let [mut len, mut left, mut chosen] = class.run.each_ref().map(|field| field.load(Relaxed));
        if left == 0 {
            (len, left, chosen) = (repeats, repeats, 1 + (random % u64::from(repeats)) as u32);
        }
        class.run.iter().zip([len, left - 1, chosen]).for_each(|(field, value)| field.store(value, Relaxed));
        if left == chosen {
            return Admission { repeats: len, birth };
        }
        class.hidden_bytes.fetch_add(weight, Relaxed);
        Admission { repeats: 0, birth }
    }

    /// An admitted block has ended. `hidden_weight` is its weight if it was left out, and 0 otherwise.
    pub fn retire(&self, size: u64, birth: u32, hidden_weight: u64) {
        let class = self.of(size);
        if class.births.load(Relaxed).wrapping_sub(birth) <= YOUTH {
            class.young_deaths.fetch_add(1, Relaxed);
        }
        let _ = class.hidden_bytes.fetch_update(Relaxed, Relaxed, |bytes| Some(bytes.saturating_sub(hidden_weight)));
    }

    fn of(&self, size: u64) -> &Class {
        &self.0[size.max(1).ilog2() as usize]
    }
}

impl Class {
    fn advance(&self, window: u64) {
        let windows = window.saturating_sub(self.window.fetch_max(window, Relaxed));
        if windows > 0 {
            let all_births = self.births.load(Relaxed);
            let births = u64::from(all_births.wrapping_sub(self.earlier_births.swap(all_births, Relaxed)));
            let survivors = births.saturating_sub(self.young_deaths.swap(0, Relaxed).into());
            let repeats = if survivors <= births / 8 { births / (REPORTED_PER_WINDOW * windows) } else { 1 };
            self.repeats.store(repeats as u32, Relaxed);
            if repeats <= 1 {
                self.run[1].store(0, Relaxed);
            }
        }
    }
}
