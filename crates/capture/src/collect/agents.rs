//! The processes that have an agent, and send their own samples.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use profile::{Barrier, Loss, LossCause};
use protocol::session::LIVE;

use super::target::Target;
use super::{Account, Context, Image, Source, unsampled};
use crate::outside::Watch;
use crate::{Session, launch, sys};

const ROLL_CALL_EVERY_NS: u64 = 100_000_000;
/// A new process has no Python frames until we have found its interpreter.
const NEWCOMERS_PATIENCE: Duration = Duration::from_millis(10);

pub struct Agents {
    session: Session,
    /// Whoever sets it also notifies the collector.
    is_over: Arc<AtomicBool>,
    /// Oldest first.
    targets: Vec<Target>,
    /// The header's counts, at the start of the last round.
    wakeups: u32,
    serial: u32,
    called_ns: u64,
    has_adopted: bool,
    started_ns: u64,
}

impl Source for Agents {
    fn collect(&mut self, context: &mut Context) -> bool {
        self.wakeups = self.session.shared.header.wakeups.load(Acquire);
        self.serial = self.session.shared.header.next_serial.load(Relaxed);
        self.session.serve_sockets();
        self.follow_rate(context);
        self.adopt_new(context);
        if !context.is_behind {
            self.targets.iter_mut().for_each(|target| target.drain(context));
        }
        if sys::now_ns() - self.called_ns >= ROLL_CALL_EVERY_NS {
            self.called_ns = sys::now_ns();
            self.retire_ended(context);
        }
        !self.is_over.load(Acquire)
    }

    fn wait(&mut self, patience: Duration) {
        let header = &self.session.shared.header;
        header.is_resting.swap((patience > NEWCOMERS_PATIENCE).into(), AcqRel);
        // One that has joined since the last round did not know that it had to wake us.
        if header.next_serial.load(Relaxed) == self.serial || patience <= NEWCOMERS_PATIENCE {
            sys::await_notice(&header.wakeups, self.wakeups, patience);
        }
    }

    fn watches(&mut self) -> impl Iterator<Item = (&mut Image, &mut Watch)> {
        self.targets.iter_mut().map(|target| (&mut target.image, &mut target.watch))
    }

    fn set_paused(&mut self, context: &mut Context, is_paused: bool) {
        self.session.set_paused(is_paused);
        self.targets.iter_mut().for_each(|target| target.set_paused(context, is_paused));
    }

    fn finish(mut self, context: &mut Context) {
        let header = &self.session.shared.header;
        header.closed.store(1, Release);
        self.adopt_new(context);
        self.targets.iter_mut().for_each(|target| target.drain(context));
        for target in &mut self.targets {
            // A daemon may still be writing, so the slot is not given back.
            target.is_alive(context.is_paused);
            target.finish(context);
        }
        unsampled::report(header, context);
        context.accounting.record(&mut Account::default(), header.own_commands_ns.load(Relaxed));
        if !self.has_adopted {
            self.stand_in(context);
        }
    }
}

impl Agents {
    pub fn new(session: Session, is_over: Arc<AtomicBool>) -> Self {
        Self {
            session,
            is_over,
            targets: Vec::new(),
            wakeups: 0,
            serial: 0,
            called_ns: 0,
            has_adopted: false,
            started_ns: sys::now_ns(),
        }
    }

    pub fn has_adopted(&self) -> bool {
        self.has_adopted
    }

    /// Tells of a program that never loaded the agent, so that there is a process to carry its time.
    fn stand_in(&mut self, context: &mut Context) -> Option<()> {
        let (pid, command) = self.session.program.take()?;
        let path = launch::find_program(command.first()?)?;
        if context.outcome.losses.is_empty() {
            let barrier = launch::obstacle(&path).and_then(unsampled::barrier).unwrap_or(Barrier::NeverJoined);
            let first = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            context.outcome.losses.push(Loss::Programs { count: 1, first, barrier });
        }
        context.accounting.remaining_cause = LossCause::UnsampledProgram;
        let mut image = Image::new(pid, 0, true);
        image.start(context, std::process::id(), self.started_ns, path, command);
        image.end(context, &mut Account::default());
        Some(())
    }

    fn follow_rate(&self, context: &mut Context) {
        let header = &self.session.shared.header;
        if header.has_new_block.swap(0, Relaxed) != 0 {
            context.restart_rate();
        }
        if context.update_periods() {
            header.current_period_ns.store(context.period_ns, Relaxed);
        }
    }

    fn adopt_new(&mut self, context: &mut Context) {
        let session = &self.session;
        let shared = session.shared;
        let reached = (shared.header.slots_reached.load(Acquire) as usize).min(session.slot_count);
        let mut is_known = vec![false; reached];
        self.targets.iter().filter(|target| target.index < reached).for_each(|target| is_known[target.index] = true);
        let is_new = |&index: &usize| !is_known[index] && shared.slots[index].state.load(Acquire) == LIVE;
        let mut new: Vec<_> = (0..reached).filter(is_new).collect();
        new.sort_by_cached_key(|&index| shared.slots[index].serial.load(Relaxed));

        // A forked child goes on with what its parent had sent by then.
        if !new.is_empty() && !context.is_behind {
            self.targets.iter_mut().for_each(|target| target.drain(context));
        }
        for index in new {
            let Some(mut target) = Target::new(&self.session, index) else { continue };
            self.has_adopted = true;
            // The same pid again means that the process has called `exec`.
            let is_replaced = |old: &Target| old.image.pid() == target.image.pid() && old.image.pid() != 0;
            if let Some(position) = self.targets.iter().position(is_replaced) {
                let mut old = self.targets.remove(position);
                old.drain(context);
                target.succeed(context, &mut old);
                old.finish(context);
                old.free(&self.session);
            }
            // A parent must be announced before its children.
            target.drain(context);
            self.targets.push(target);
        }
    }

    fn retire_ended(&mut self, context: &mut Context) {
        let is_paused = context.is_paused;
        let mut ended: Vec<_> = self.targets.extract_if(.., |target| !target.is_alive(is_paused)).collect();
        // Their parents tell how they ended.
        if !ended.is_empty() && !context.is_behind {
            self.targets.iter_mut().chain(&mut ended).for_each(|target| target.drain(context));
        }
        for mut target in ended {
            target.finish(context);
            target.free(&self.session);
        }
        context.exits.forget_old(sys::now_ns());
        self.targets.iter_mut().for_each(|target| target.review(context));
    }
}
