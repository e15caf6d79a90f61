//! A block of the Python API, in a process whose workers were there before it.
//!
//! Nothing can load an agent into those, so they are traced while the block lasts.

use std::time::Duration;

use super::agents::Agents;
use super::event::Batch;
use super::{Context, Image, Source};
use crate::outside::Watch;
use crate::sys;
use crate::trace::{Denial, Tracer};

/// The agents' wakeups goes unheard while we wait for a traced thread to stop.
const LONGEST_WAIT: Duration = Duration::from_millis(4);
/// The images of agents are numbered from 0.
const FIRST_TRACED_KEY: u32 = 1 << 31;

pub struct Block {
    agents: Agents,
    tracer: Tracer,
    /// Until the block's own process has joined: the events of the workers, which must follow their parent's start.
    early: Option<Batch>,
    /// Each worker that is not traced, with its CPU time at the start.
    workers: Vec<(u32, u64)>,
}

impl Block {
    pub fn new(context: &mut Context, agents: Agents, pids: &[u32]) -> Self {
        // Without perf events a traced thread is interrupted, which can cut its reads and writes short.
        let may_trace = context.uses_perf && Denial::by_filter().is_none();
        let tracer = Tracer::ready_for(context, if may_trace { pids } else { &[] }, FIRST_TRACED_KEY);
        let workers = pids.iter().filter_map(|&pid| Some((pid, sys::process_cpu_ns(pid)?))).collect();
        Self { agents, tracer, early: Some(std::mem::take(&mut context.batch)), workers }
    }
}

impl Source for Block {
    fn collect(&mut self, context: &mut Context) -> bool {
        let goes_on = self.agents.collect(context);
        if let Some(early) = self.early.take_if(|_| self.agents.has_adopted()) {
            context.batch.bytes += early.bytes;
            context.batch.events.extend(early.events);
            let traced = self.tracer.begin_where_allowed(context);
            self.workers.retain(|(pid, _)| !traced.contains(pid));
        }
        if self.early.is_none() {
            self.tracer.collect(context);
        }
        goes_on
    }

    fn wait(&mut self, patience: Duration) {
        match self.early.is_some() || self.tracer.watches().next().is_none() {
            true => self.agents.wait(patience),
            false => self.tracer.wait(patience.min(LONGEST_WAIT)),
        }
    }

    fn watches(&mut self) -> impl Iterator<Item = (&mut Image, &mut Watch)> {
        let has_begun = self.early.is_none();
        self.agents.watches().chain(self.tracer.watches().filter(move |_| has_begun))
    }

    fn set_paused(&mut self, context: &mut Context, is_paused: bool) {
        self.agents.set_paused(context, is_paused);
        self.tracer.set_paused(context, is_paused);
    }

    fn finish(self, context: &mut Context) {
        self.agents.finish(context);
        self.tracer.finish(context);
        let used_ns = |&(pid, start_ns): &(u32, u64)| sys::process_cpu_ns(pid)?.checked_sub(start_ns);
        context.outcome.untraced_workers_ns = self.workers.iter().filter_map(used_ns).sum();
    }
}
