//! The collector's loop: gather, obey, look at blocked threads, hand over, wait.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use profile::MarkKind;

use super::cadence::Cadence;
use super::event::Batch;
use super::schedule::Alarms;
use super::{Context, Event, Image, Schedule};
use crate::control::{Command, Request};
use crate::outside::{Pace, Watch};
use crate::sys;

const SEND_BYTES: usize = 1 << 20;
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// Where samples on the CPU come from.
pub trait Source {
    /// Does what is due. False once there is nothing more to sample.
    fn collect(&mut self, context: &mut Context) -> bool;
    fn wait(&mut self, patience: Duration);
    fn watches(&mut self) -> impl Iterator<Item = (&mut Image, &mut Watch)>;
    /// The context still has the old state.
    fn set_paused(&mut self, context: &mut Context, is_paused: bool);
    fn finish(self, context: &mut Context);

    /// Whether the recording ends when its time is up, and not only the sampling.
    fn ends_on_time(&self) -> bool {
        false
    }
}

pub struct Rounds<S> {
    source: S,
    context: Context,
    alarms: Alarms,
    pace: Pace,
    cadence: Cadence,
    sender: Sender<Batch>,
    backlog: Arc<AtomicUsize>,
    send_due_ns: u64,
}

impl<S: Source> Rounds<S> {
    pub fn new(source: S, context: Context, plan: Schedule, sender: Sender<Batch>, backlog: Arc<AtomicUsize>) -> Self {
        let (alarms, cadence) = (Alarms::new(plan, sys::now_ns()), Cadence::new(sys::now_ns()));
        Self { source, context, alarms, pace: Pace::default(), cadence, sender, backlog, send_due_ns: 0 }
    }

    pub fn run(mut self, requests: &Receiver<Request>) -> Context {
        while self.source.collect(&mut self.context) && self.keep_time() {
            requests.try_iter().for_each(|request| self.obey(request));
            let looks = self.context.books_waits() && !self.context.is_behind;
            if looks && sys::now_ns() >= self.pace.due_ns {
                let (source, context) = (&mut self.source, &mut self.context);
                self.pace.run(context.look_period_ns(), || {
                    source.watches().fold(false, |moved, (image, watch)| watch.look(context, image) | moved)
                });
            }
            if (sys::now_ns() >= self.send_due_ns || self.context.batch.bytes >= SEND_BYTES) && !self.send() {
                break;
            }
            let until_look_ns = if looks { self.pace.due_ns.saturating_sub(sys::now_ns()) } else { u64::MAX };
            let longest_ns = self.longest_wait_ns();
            self.source.wait(Duration::from_nanos(until_look_ns.min(longest_ns)));
        }
        self.context.outcome.ended_ns = sys::now_ns();
        self.flush_waits(true);
        self.source.finish(&mut self.context);
        let _ = self.sender.send(std::mem::take(&mut self.context.batch));
        self.context
    }

    /// Starts and stops should be punctual, and sleeping callers and traced threads are found only once a round.
    fn longest_wait_ns(&mut self) -> u64 {
        let is_steered = self.context.has_paused || self.alarms.are_set();
        let may_rest =
            !is_steered && self.source.watches().all(|(image, _)| image.has_agent && !image.has_sleeping_callers);
        self.cadence.longest_wait_ns(sys::now_ns(), may_rest)
    }

    /// False if the recording is to end.
    fn keep_time(&mut self) -> bool {
        if self.alarms.is_time_to_start(sys::now_ns()) {
            self.set_paused(false);
        }
        if self.alarms.is_time_to_stop(sys::now_ns()) {
            if self.source.ends_on_time() {
                return false;
            }
            self.set_paused(true);
        }
        true
    }

    fn obey(&mut self, request: Request) {
        // It may have come after this round's samples were taken out.
        self.source.collect(&mut self.context);
        match request.command {
            Command::Start => self.set_paused(false),
            Command::Stop => self.set_paused(true),
            Command::Reset => {
                self.flush_waits(false);
                self.mark(MarkKind::Reset);
            }
            Command::Dump => self.flush_waits(false),
            Command::Status => {}
        }
        self.context.batch.events.push((0, Event::Request { request, is_paused: self.context.is_paused }));
        self.send_due_ns = 0;
    }

    fn set_paused(&mut self, is_paused: bool) {
        if is_paused == self.context.is_paused {
            return;
        }
        self.flush_waits(true);
        if !is_paused {
            self.alarms.started(sys::now_ns());
            self.mark(MarkKind::Start);
        }
        self.source.set_paused(&mut self.context, is_paused);
        (self.context.is_paused, self.context.has_paused) = (is_paused, true);
        if is_paused {
            self.mark(MarkKind::Stop);
        }
    }

    fn flush_waits(&mut self, stops: bool) {
        self.source.watches().for_each(|(image, watch)| watch.flush(&mut self.context, image, stops));
    }

    fn mark(&mut self, kind: MarkKind) {
        self.context.batch.events.push((0, Event::Mark { time_ns: sys::now_ns(), kind }));
    }

    /// False if no one is listening any more. An empty batch finds that out too.
    fn send(&mut self) -> bool {
        let batch = std::mem::take(&mut self.context.batch);
        self.context.is_behind = self.backlog.fetch_add(batch.bytes, Relaxed) + batch.bytes >= MAX_BACKLOG_BYTES;
        self.send_due_ns = self.cadence.sent(&batch, sys::now_ns());
        self.sender.send(batch).is_ok()
    }
}
