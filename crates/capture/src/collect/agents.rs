//! The processes that have an agent, and send their own samples.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use walk::session::LIVE;

use super::target::Target;
use super::{Context, Image, Source};
use crate::outside::Watch;
use crate::{Session, sys};

const ROLL_CALL_EVERY_NS: u64 = 100_000_000;

pub struct Agents {
    session: Session,
    /// Whoever sets it also rings the bell.
    is_over: Arc<AtomicBool>,
    /// Oldest first.
    targets: Vec<Target>,
    bell: u32,
    called_ns: u64,
}

impl Source for Agents {
    fn collect(&mut self, context: &mut Context) -> bool {
        self.bell = self.session.shared.header.bell.load(Acquire);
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
        sys::await_bell(&self.session.shared.header.bell, self.bell, patience);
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
        for target in &mut self.targets {
            // A daemon may still be writing, so the slot is not given back.
            target.is_alive(context.is_paused);
            target.finish(context);
        }
        context.outcome.unsampled_programs = header.unsampled_programs.load(Relaxed);
    }
}

impl Agents {
    pub fn new(session: Session, is_over: Arc<AtomicBool>) -> Self {
        Self { session, is_over, targets: Vec::new(), bell: 0, called_ns: 0 }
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
            // The same pid again means that the process has called `exec`.
            if let Some(position) = self.targets.iter().position(|old| old.image.pid() == target.image.pid()) {
                let mut old = self.targets.remove(position);
                old.drain(context);
                target.succeed(&mut old);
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
        for mut target in self.targets.extract_if(.., |target| !target.is_alive(is_paused)) {
            target.finish(context);
            target.free(&self.session);
        }
    }
}
