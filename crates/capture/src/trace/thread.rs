//! One traced thread, and what makes it stop for a sample.

use std::ffi::c_int;

use super::ptrace;
use super::restart::{self, Restarted, RightlyEnded};
use crate::arch::SavedRegisters;
use crate::collect::Context;
use crate::outside::{Blocked, Statistics, Task};
use crate::perf::ThreadClock;
use crate::process::procfs::{Stat, Status};
use crate::sys;

/// Both are ignored by default, in case one is on its way when we are killed.
const SIGNALS: [c_int; 2] = [libc::SIGWINCH, libc::SIGURG];
/// After a sample, the thread runs at least this many times as long as the sample took.
const REST_FACTOR: u64 = 4;

pub struct Thread {
    pub restarted: Option<Restarted>,
    rightly_ended: Option<RightlyEnded>,
    /// It got no clock, since neither signal can be used.
    pub is_deaf: bool,
    tid: u32,
    task: Task,
    reviewed: Statistics,
    /// Where it was at its last review, and since when.
    blocked: Option<(Blocked, u64)>,
    trigger: Trigger,
    /// The signal and the descriptor of an earlier clock, whose last signal may still be pending.
    stale: Option<(c_int, u64)>,
    /// Time whose sample was left out.
    owed_ns: u64,
    last_cost_ns: u64,
    rest_until_ns: u64,
    /// When its next sample comes, if it keeps running.
    pub due_ns: u64,
    kernel_ns: u64,
}

enum Trigger {
    None,
    /// It signals the thread only in user code, where that cannot cut a system call short.
    Clock(ThreadClock, c_int),
    /// Without perf events, a thread that is seen running is interrupted.
    Interrupt {
        run_ns: u64,
        is_pending: bool,
    },
}

impl Thread {
    /// It must have been seized.
    pub fn new(context: &mut Context, pid: u32, tid: u32) -> Self {
        let mut thread = Self {
            restarted: None,
            rightly_ended: None,
            is_deaf: false,
            tid,
            task: Task::new(pid, tid),
            reviewed: Statistics::default(),
            blocked: None,
            trigger: Trigger::None,
            stale: None,
            owed_ns: 0,
            last_cost_ns: 0,
            rest_until_ns: 0,
            due_ns: 0,
            kernel_ns: 0,
        };
        if !context.uses_perf {
            thread.trigger = Trigger::Interrupt { run_ns: 0, is_pending: false };
        }
        thread.set_running(!context.is_paused);
        thread.has_run();
        thread
    }

    /// Since the last call.
    pub fn has_run(&mut self) -> bool {
        let Some(statistics) = self.task.statistics() else { return true };
        let has_run = std::mem::replace(&mut self.reviewed, statistics) != statistics;
        if has_run {
            self.blocked = self.task.blocked().flatten().map(|blocked| (blocked, sys::now_ns()));
        }
        has_run
    }

    /// Undoes what a stop that the program has not asked for did to its system call.
    pub fn mend(&mut self, registers: SavedRegisters) {
        if self.rightly_ended.as_ref().is_some_and(|call| call.is_at(&registers)) {
            return;
        }
        let began_ns = |call| {
            let has_only_woken = self.task.statistics().is_some_and(|now| now.turns == self.reviewed.turns + 1);
            let same = self.blocked.filter(|(blocked, _)| has_only_woken && blocked.call == Some(call));
            same.map_or_else(sys::now_ns, |(_, seen_ns)| seen_ns)
        };
        restart::mend(self.tid, registers, &mut self.restarted, began_ns);
    }

    /// For a stop at which a signal of the program's own is delivered.
    pub fn let_call_end(&mut self, registers: &SavedRegisters) {
        self.restarted.take().into_iter().for_each(|call| call.cancel(registers));
        self.rightly_ended = RightlyEnded::at(registers).or(self.rightly_ended.take());
    }

    /// For a stop at the start or the end of a call.
    pub fn follow_call(&mut self, registers: &SavedRegisters) {
        self.rightly_ended.take_if(|call| call.is_over(registers));
        restart::follow(self.tid, registers, &mut self.restarted);
    }

    pub fn stops_at_calls(&self) -> bool {
        self.restarted.is_some() || self.rightly_ended.is_some()
    }

    pub fn end_overdue_call(&mut self, now_ns: u64) {
        if self.restarted.as_mut().is_some_and(|call| call.expires(now_ns)) {
            ptrace::interrupt(self.tid);
        }
    }

    /// Gives it a clock, or another if it has come to block or to handle the signal.
    pub fn choose_signal(&mut self, context: &mut Context) {
        let Some(status) = Status::of(self.tid).filter(|_| context.uses_perf) else { return };
        let usable = SIGNALS.into_iter().filter(|&signal| !status.has_signal("SigBlk", signal));
        let usable = usable.filter(|&signal| !could_swallow(&status, signal));
        let best = usable.min_by_key(|&signal| status.has_signal("SigCgt", signal));
        self.is_deaf = best.is_none();
        // The old clock stays while there is no better one: the C library blocks everything for moments.
        if let Trigger::Clock(_, signal) = self.trigger
            && best.is_none_or(|best| best == signal)
            && !could_swallow(&status, signal)
        {
            return;
        }
        let clock = best.and_then(|signal| Some(Trigger::Clock(context.start_clock(self.tid, signal)?, signal)));
        if let Trigger::Clock(old, signal) = std::mem::replace(&mut self.trigger, clock.unwrap_or(Trigger::None)) {
            self.stale = Some((signal, old.descriptor()));
        }
    }

    pub fn set_running(&mut self, is_running: bool) {
        match &mut self.trigger {
            Trigger::Clock(clock, _) => clock.set_running(is_running),
            Trigger::Interrupt { run_ns, .. } => *run_ns = self.task.statistics().map_or(0, |now| now.run_ns),
            Trigger::None => {}
        }
    }

    pub fn interrupt_if_running(&mut self) {
        if let Trigger::Interrupt { is_pending: is_pending @ false, .. } = &mut self.trigger
            && self.task.blocked() == Some(None)
        {
            // A restarted call stops at its end anyway, and must be let come to it.
            if self.restarted.is_none() {
                ptrace::interrupt(self.tid);
            }
            *is_pending = true;
        }
    }

    /// The weight of a stop for `signal`, if that is our clock's and is to be swallowed.
    pub fn weigh_signal(&mut self, signal: c_int, period_ns: u64) -> Option<u64> {
        let source = (signal, SIGNALS.contains(&signal).then(|| ptrace::signalling_descriptor(self.tid))??);
        let is_stale = self.stale.take_if(|stale| *stale == source).is_some();
        let is_current = matches!(&self.trigger, Trigger::Clock(clock, own) if source == (*own, clock.descriptor()));
        // The program has set a handler since we chose. One signal too many does less harm than one that is lost.
        if signal == libc::SIGURG && Status::of(self.tid).is_some_and(|status| could_swallow(&status, signal)) {
            if is_current {
                self.trigger = Trigger::None;
            }
            return None;
        }
        match &mut self.trigger {
            Trigger::Clock(clock, _) if is_current => Some(clock.weigh(period_ns)),
            _ => is_stale.then_some(0),
        }
    }

    /// The weight of a stop, if we have asked for one. Any stop satisfies the request.
    pub fn weigh_interruption(&mut self) -> Option<u64> {
        let Trigger::Interrupt { run_ns, is_pending: is_pending @ true } = &mut self.trigger else { return None };
        *is_pending = false;
        let now_ns = self.task.statistics()?.run_ns;
        Some(now_ns.saturating_sub(std::mem::replace(run_ns, now_ns)))
    }

    /// With what is owed; or nothing, so that a huge stack lowers the rate instead of starving the program.
    pub fn settle(&mut self, weight_ns: u64) -> Option<u64> {
        self.owed_ns += weight_ns;
        (sys::now_ns() >= self.rest_until_ns && self.owed_ns > 0).then(|| std::mem::take(&mut self.owed_ns))
    }

    /// Call it once the thread goes on.
    pub fn charge(&mut self, cost_ns: u64) {
        if let Trigger::Clock(clock, _) = &self.trigger {
            self.due_ns = sys::now_ns() + clock.period_ns();
        }
        self.rest_until_ns = sys::now_ns() + cost_ns.min(self.last_cost_ns) * REST_FACTOR;
        self.last_cost_ns = cost_ns;
    }

    /// Its time in the kernel since the last call, and its name.
    pub fn take_kernel_ns(&mut self, pid: u32) -> Option<(u64, Vec<u8>)> {
        let Stat { kernel_ns, name, .. } = Stat::of_thread(pid, self.tid)?;
        Some((kernel_ns.saturating_sub(std::mem::replace(&mut self.kernel_ns, kernel_ns)), name))
    }

    pub fn awaits_interruption(&self) -> bool {
        matches!(self.trigger, Trigger::Interrupt { is_pending: true, .. })
            || self.restarted.as_ref().is_some_and(Restarted::has_expired)
    }

    pub fn stop_clock(&mut self) {
        if let Trigger::Clock(clock, _) = &mut self.trigger {
            clock.set_running(false);
        }
    }
}

/// The kernel merges a signal with one that is pending for the same thread. Go sends its threads `SIGURG` to preempt
/// them, and waits for ever for one that is lost. A terminal's `SIGWINCH` is for the process, and so merges with none.
fn could_swallow(status: &Status, signal: c_int) -> bool {
    signal == libc::SIGURG && status.has_signal("SigCgt", signal)
}
