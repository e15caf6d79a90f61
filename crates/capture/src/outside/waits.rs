//! One thread's time off the CPU.
//!
//! How much there was is exact: the time that has passed, less what the scheduler says the thread has run. Looks only
//! decide where it goes. So the total is right even when they are few, or come when the thread leaves us its CPU.

use std::sync::atomic::{Ordering, fence};

use protocol::record::OffCpu;

use super::task::{Blocked, Statistics};
use super::{Reader, Task};
use crate::collect::{Context, Event, Image};
use crate::process::procfs::Stat;
use crate::{arch, sys};

/// Waits too short to be seen go to the next one that is, up to this many periods. The rest was taken by others.
const UNSEEN_PERIODS: u64 = 8;
/// A thread that has not moved for this long is looked at less often. A short wait that follows may then be missed,
/// and its time go to the long one, so this must be long beside the time between those looks.
const IDLE_AFTER_NS: u64 = 200_000_000;
/// CPython renews a wait for the GIL every 5 ms.
const FRESH_LOOKS: u32 = 8;

pub struct Watched {
    pub tid: u32,
    pub reader: Reader,
    /// Where it was at the last look, if blocked, with the time that has not been sent.
    pub wait: Option<OffCpu>,
    /// A tracer holds it in a stop that the program asked for.
    pub is_held: bool,
    /// When it was last seen to have run.
    pub moved_ns: u64,
    task: Task,
    statistics: Statistics,
    looked_ns: u64,
    /// The value of "now less run time" up to which time is accounted for.
    booked_ns: u64,
    preempted_ns: u64,
    still_looks: u32,
    last_read: u64,
}

impl Watched {
    pub fn new(pid: u32, tid: u32, label: u32) -> Self {
        Self {
            tid,
            reader: Reader::new(tid, label),
            wait: None,
            is_held: false,
            task: Task::new(pid, tid),
            statistics: Statistics::default(),
            looked_ns: 0,
            booked_ns: 0,
            preempted_ns: 0,
            moved_ns: 0,
            still_looks: 0,
            last_read: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.has_just_moved() && self.looked_ns - self.moved_ns >= IDLE_AFTER_NS
    }

    pub fn has_just_moved(&self) -> bool {
        self.still_looks < FRESH_LOOKS
    }

    pub fn was_read(&self) -> bool {
        self.last_read != 0
    }

    /// The next look starts the count anew.
    pub fn forget(&mut self) {
        (self.looked_ns, self.still_looks, self.wait) = (0, 0, None);
    }

    /// Sends its stack without weight, if it is blocked and has run since the last call.
    pub fn sight(&mut self, context: &mut Context, image: &mut Image) -> Option<()> {
        let statistics = self.task.statistics().filter(|now| *now != self.statistics)?;
        // Outside a system call it is only in a page fault, or has stopped for a sample.
        let blocked = self.task.blocked()?.filter(|blocked| blocked.call.is_some())?;
        self.send_stack(context, image, statistics, blocked).map(|()| self.statistics = statistics)
    }

    /// Fails once the thread has ended.
    pub fn look(&mut self, context: &mut Context, image: &mut Image) -> Option<()> {
        let (statistics, now_ns) = (self.task.statistics()?, sys::now_ns());
        let before = std::mem::replace(&mut self.statistics, statistics);
        let off_ns = now_ns.saturating_sub(statistics.run_ns);
        if self.looked_ns == 0 {
            (self.looked_ns, self.booked_ns) = (now_ns, off_ns);
        }
        let was_idle = self.is_idle();
        let gap_ns = now_ns - std::mem::replace(&mut self.looked_ns, now_ns);
        let mut unbooked_ns = off_ns.saturating_sub(self.booked_ns);
        if !was_idle {
            let unsure_ns = if statistics == before { 0 } else { unbooked_ns };
            context.punctuality.add(gap_ns, unsure_ns, context.look_period_ns());
        }
        if let Some(wait) = self.wait.as_mut().filter(|wait| statistics == before && wait.flags & OffCpu::UNREAD == 0) {
            (wait.time_ns, wait.weight_ns, wait.looks) = (now_ns, wait.weight_ns + unbooked_ns, wait.looks + 1);
            self.booked_ns += unbooked_ns;
            self.still_looks = self.still_looks.saturating_add(1);
            return Some(());
        }

        (self.moved_ns, self.still_looks) = (now_ns, 0);
        let blocked = self.task.blocked()?.and_then(|blocked| self.explain(context, image, blocked));
        let booked_ns = if let Some(wait) = &mut self.wait {
            // The wait ended at some time between the looks. If the thread runs now, its run time lags by up to a tick.
            let counted_ns = statistics.run_ns.saturating_sub(before.run_ns);
            let lag_ns = (gap_ns.min(sys::tick_ns()) / 2).saturating_sub(counted_ns);
            let tail_ns = if blocked.is_some() { unbooked_ns / 2 } else { unbooked_ns.saturating_sub(lag_ns) };
            wait.weight_ns += tail_ns;
            self.flush(context, image);
            tail_ns
        } else {
            let queued_ns = statistics.queued_ns.saturating_sub(before.queued_ns).min(unbooked_ns);
            let unseen_ns = gap_ns + context.accounting.grain_ns() + UNSEEN_PERIODS * context.look_period_ns();
            let preempted_ns = queued_ns.max(unbooked_ns.saturating_sub(unseen_ns));
            self.add_preempted(context, image, preempted_ns);
            preempted_ns
        };
        self.booked_ns += booked_ns;
        unbooked_ns -= booked_ns;
        self.wait = blocked.map(|(blocked, wait)| {
            self.booked_ns += unbooked_ns;
            let flags = self.send_stack(context, image, statistics, blocked).map_or(OffCpu::UNREAD, |()| 0);
            OffCpu { time_ns: now_ns, weight_ns: unbooked_ns, tid: self.reader.label, looks: 1, flags, ..wait }
        });
        Some(())
    }

    pub fn flush(&mut self, context: &mut Context, image: &Image) {
        if let Some(wait) = self.wait.as_mut().filter(|wait| wait.weight_ns > 0) {
            image.emit(context, Event::OffCpu(*wait));
            (wait.weight_ns, wait.looks) = (0, 0);
        }
    }

    fn add_preempted(&mut self, context: &mut Context, image: &Image, weight_ns: u64) {
        self.preempted_ns += weight_ns;
        if self.preempted_ns >= context.period_ns {
            let (time_ns, weight_ns, tid) = (self.looked_ns, std::mem::take(&mut self.preempted_ns), self.reader.label);
            let wait = OffCpu { time_ns, weight_ns, tid, looks: 1, cause: OffCpu::PREEMPTED, ..OffCpu::default() };
            image.emit(context, Event::OffCpu(wait));
        }
    }

    /// Nothing if it has only stopped for one of our samples.
    fn explain(&mut self, context: &mut Context, image: &Image, blocked: Blocked) -> Option<(Blocked, OffCpu)> {
        let stat = Stat::of_thread(image.pid(), self.tid)?;
        self.reader.send_name(context, image, stat.name);
        let (cause, futex) = match (stat.state, blocked.call) {
            (b't', _) if !self.is_held && !image.has_agent => return None,
            (b'T' | b't', _) => (OffCpu::STOPPED, 0),
            (_, Some((number, arguments))) => arch::cause_of_wait(number, &arguments),
            (_, None) => (OffCpu::IO, 0),
        };
        Some((blocked, OffCpu { cause, futex, ..OffCpu::default() }))
    }

    fn send_stack(&mut self, context: &mut Context, image: &mut Image, seen: Statistics, at: Blocked) -> Option<()> {
        if image.interpreter.is_none() {
            image.find_modules(context);
        }
        let (start_ns, reading) = (sys::now_ns(), self.reader.read(image, at.registers));
        let repeats = std::mem::replace(&mut self.last_read, reading.fingerprint()) == self.last_read;
        // What was read must be older than the proof that the thread has not moved, also where loads may pass each other.
        fence(Ordering::Acquire);
        self.task.blocked()?.filter(|after| after.registers == at.registers)?;
        // If it has run meanwhile, what was read may never have existed. But some waits are renewed faster than they
        // can be read, as those for some interpreters' GIL are. Those are believed once two readings agree.
        let after = self.task.statistics()?;
        let has_only_stirred = 2 * after.run_ns.saturating_sub(seen.run_ns) <= sys::now_ns() - start_ns;
        (after == seen || repeats && has_only_stirred).then_some(())?;
        image.find_modules(context);
        reading.send(context, image, 0, 0);
        Some(())
    }
}
