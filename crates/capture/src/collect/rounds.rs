//! The collector's loop: gather, obey, look at blocked threads, hand over, wait.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use profile::MarkKind;

use super::cadence::Cadence;
use super::callers::Callers;
use super::event::Batch;
use super::schedule::Alarms;
use super::{Context, Event, Image, Schedule};
use crate::control::{Command, Request};
use crate::debuginfod::{self, Hurry};
use crate::outside::{Pace, TaskPace, Watch};
use crate::sys;

const READ_RESIDENT_EVERY_NS: u64 = 50_000_000;
/// With many processes, it rests this many times as long as reading took.
const RESIDENT_REST_FACTOR: u64 = 500;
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
    task_pace: TaskPace,
    cadence: Cadence,
    callers: Callers,
    sender: Sender<Batch>,
    backlog: Arc<AtomicUsize>,
    /// While the backlog is on its way to the limit.
    hurry: Option<Hurry>,
    resident_due_ns: u64,
}

impl<S: Source> Rounds<S> {
    pub fn new(source: S, context: Context, plan: Schedule, sender: Sender<Batch>, backlog: Arc<AtomicUsize>) -> Self {
        let (alarms, cadence) = (Alarms::new(plan, sys::now_ns()), Cadence::new(sys::now_ns()));
        Self {
            source,
            context,
            alarms,
            pace: Pace::default(),
            task_pace: TaskPace::default(),
            cadence,
            callers: Callers::default(),
            sender,
            backlog,
            hurry: None,
            resident_due_ns: 0,
        }
    }

    pub fn run(mut self, requests: &Receiver<Request>) -> Context {
        while self.source.collect(&mut self.context) && self.keep_time() {
            let is_asked = requests.try_iter().map(|request| self.obey(request)).count() > 0;
            self.read_resident();
            let looks = self.context.books_waits() && !self.context.is_behind;
            if looks && sys::now_ns() >= self.pace.due_ns {
                let (source, context) = (&mut self.source, &mut self.context);
                self.pace.run(context.look_period_ns(), || {
                    source.watches().fold(false, |moved, (image, watch)| watch.look(context, image) | moved)
                });
                if context.books_tasks() {
                    let look = |(image, watch): (&mut Image, &mut Watch)| watch.look_at_tasks(context, image, false);
                    self.task_pace.run_if_due(|| source.watches().for_each(look));
                }
            }
            self.callers.look(&mut self.source, &mut self.context);
            let now_ns = sys::now_ns();
            self.source.watches().for_each(|(image, _)| image.follow_title(&mut self.context, now_ns));
            if (self.cadence.is_due(&self.context.batch, sys::now_ns()) || is_asked) && !self.send() {
                break;
            }
            let until_look_ns = if looks { self.pace.due_ns.saturating_sub(sys::now_ns()) } else { u64::MAX };
            let longest_ns = self.longest_wait_ns();
            self.source.wait(Duration::from_nanos(until_look_ns.min(longest_ns)));
        }
        self.context.outcome.ended_ns = sys::now_ns();
        debuginfod::sampling_has_ended();
        self.resident_due_ns = 0;
        self.read_resident();
        self.flush_waits(true);
        self.source.finish(&mut self.context);
        let _ = self.sender.send(std::mem::take(&mut self.context.batch));
        self.context
    }

    fn read_resident(&mut self) {
        if sys::now_ns() >= self.resident_due_ns {
            let before_ns = sys::thread_cpu_ns();
            self.source.watches().for_each(|(image, _)| image.read_resident(&mut self.context));
            let rest_ns = (sys::thread_cpu_ns() - before_ns) * RESIDENT_REST_FACTOR;
            self.resident_due_ns = sys::now_ns() + rest_ns.max(READ_RESIDENT_EVERY_NS);
        }
    }

    /// Starts and stops should be punctual, and resident memory, sleeping callers and traced threads are looked at only
    /// once a round.
    fn longest_wait_ns(&mut self) -> u64 {
        let is_steered = self.alarms.are_set() || self.context.samples_allocations;
        let may_rest =
            !is_steered && !self.callers.are_expected() && self.source.watches().all(|(image, _)| image.has_agent);
        self.cadence
            .longest_wait_ns(sys::now_ns(), may_rest.then_some(self.context.period_ns))
            .min(self.callers.longest_wait_ns())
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
            Command::Start => {
                self.context.restart_rate();
                self.set_paused(false);
                // The answer must not come before the rate is up.
                self.source.collect(&mut self.context);
            }
            Command::Stop => self.set_paused(true),
            Command::Reset => {
                self.flush_waits(false);
                self.context.restart_rate();
                self.mark(MarkKind::Reset);
            }
            Command::Dump => self.flush_waits(false),
            Command::Status => {}
        }
        self.context.batch.events.push((0, Event::Request { request, is_paused: self.context.is_paused }));
    }

    fn set_paused(&mut self, is_paused: bool) {
        if is_paused == self.context.is_paused {
            return;
        }
        self.flush_waits(true);
        if !is_paused {
            self.context.restart_rate();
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
        let backlog = self.backlog.fetch_add(batch.bytes, Relaxed) + batch.bytes;
        self.context.is_behind = backlog >= MAX_BACKLOG_BYTES;
        self.hurry = (backlog >= MAX_BACKLOG_BYTES / 2).then(Hurry::new);
        self.cadence.sent(&batch, sys::now_ns());
        self.sender.send(batch).is_ok()
    }
}
