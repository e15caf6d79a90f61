//! Finding the threads that sleep while workers work for them.
//!
//! The CPU clock never samples those, so the recorder would not know which line has asked for the work.

use std::cell::{Cell, RefCell};

use runtimes::executors;
use runtimes::raw::Walk;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Context, Event, Source};
use crate::sys;

/// The time between rounds while callers are found asleep, since a short call can fall between two of them.
const EAGER_ROUND_NS: u64 = 3_000_000;
const EAGER_FOR_NS: u64 = 1_000_000_000;
/// For this long after a worker's sample, more are expected.
const ALERT_FOR_NS: u64 = 10_000_000_000;
/// A process is looked at for this long after a sample of one of its workers.
const WANTED_FOR_NS: u64 = 20_000_000;
/// After a round we rest this many times as long as it took.
const REST_FACTOR: u64 = 12;
/// A thread of Python's has no frames either just after its start, but not for this many samples.
const NATIVE_SAMPLES: u8 = 8;
/// A fork server or a supervisor may stand between a worker and the process that waits for it.
const GENERATIONS: usize = 3;

/// What the events of one program image have shown of its workers.
#[derive(Default)]
pub struct Workers {
    pub parent_pid: u32,
    /// It has run the loop of a Python executor's worker.
    serves: Cell<bool>,
    /// For each thread, how many of its latest samples had no Python frame.
    native: RefCell<FxHashMap<u32, u8>>,
    /// Since the last round, there was work for a thread of its own; and for one of an ancestor.
    worked: Cell<(bool, bool)>,
}

impl Workers {
    pub fn notice(&self, pid: u32, event: &Event) {
        match event {
            Event::Code(code) => self.serves.set(self.serves.get() || executors::is_loop(code)),
            Event::ThreadEnded { tid } => _ = self.native.borrow_mut().remove(tid),
            Event::Sample(sample) if (sample.user_ns, sample.kernel_ns) != (0, 0) => {
                let (stack, serves) = (&sample.stack, self.serves.get());
                let is_native = stack.walk == Walk::Done && stack.entries_kept == 0 && stack.entries.is_empty();
                let mut native = self.native.borrow_mut();
                let count = native.entry(stack.tid).or_default();
                *count = if is_native && stack.tid != pid { count.saturating_add(1) } else { 0 };
                let (for_own, _) = self.worked.get();
                self.worked.set((for_own || stack.tid != pid && (is_native || serves), serves));
            }
            _ => {}
        }
    }

    /// These are no callers, and need no look.
    fn native_threads(&self) -> FxHashSet<u32> {
        self.native.borrow().iter().filter(|&(_, &count)| count >= NATIVE_SAMPLES).map(|(&tid, _)| tid).collect()
    }
}

#[derive(Default)]
pub struct Callers {
    /// The processes that may have one, and until when.
    wanted: FxHashMap<u32, u64>,
    due_ns: u64,
    last_cost_ns: u64,
    eager_until_ns: u64,
    alert_until_ns: u64,
}

impl Callers {
    pub fn look(&mut self, source: &mut impl Source, context: &mut Context) {
        let now_ns = sys::now_ns();
        // The wall clock sees every blocked thread anyway.
        if now_ns < self.due_ns || context.books_waits() || context.is_paused || context.is_behind {
            return;
        }
        self.choose(source, now_ns);
        if self.wanted.is_empty() {
            return;
        }
        let start_cpu_ns = sys::thread_cpu_ns();
        for (image, watch) in source.watches().filter(|(image, _)| self.wanted.contains_key(&image.pid())) {
            let native = image.workers.native_threads();
            if watch.sight(context, image, &native) {
                self.eager_until_ns = now_ns + EAGER_FOR_NS;
            }
        }
        // One slow round means only that a library was opened.
        let cost_ns = sys::thread_cpu_ns() - start_cpu_ns;
        let steady_cost_ns = cost_ns.min(std::mem::replace(&mut self.last_cost_ns, cost_ns));
        self.due_ns = now_ns + EAGER_ROUND_NS.max(steady_cost_ns * (REST_FACTOR + 1));
    }

    pub fn are_expected(&self) -> bool {
        sys::now_ns() < self.alert_until_ns
    }

    pub fn longest_wait_ns(&self) -> u64 {
        let now_ns = sys::now_ns();
        if now_ns < self.eager_until_ns { self.due_ns.saturating_sub(now_ns).max(EAGER_ROUND_NS) } else { u64::MAX }
    }

    fn choose(&mut self, source: &mut impl Source, now_ns: u64) {
        self.wanted.retain(|_, until_ns| now_ns < *until_ns);
        let (mut pids, mut ancestors) = (Vec::new(), FxHashSet::default());
        for (image, _) in source.watches() {
            let (for_own, for_ancestor) = image.workers.worked.take();
            pids.extend(for_own.then_some(image.pid()));
            ancestors.extend(for_ancestor.then_some(image.workers.parent_pid));
        }
        for _ in 0..GENERATIONS {
            pids.extend(&ancestors);
            let found = source.watches().filter(|(image, _)| ancestors.contains(&image.pid()));
            ancestors = found.map(|(image, _)| image.workers.parent_pid).collect();
        }
        for pid in pids {
            self.wanted.insert(pid, now_ns + WANTED_FOR_NS);
            self.alert_until_ns = now_ns + ALERT_FOR_NS;
        }
    }
}
