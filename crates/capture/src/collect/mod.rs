//! The thread that gathers samples, from agents or with `ptrace`, and looks at blocked threads.
//!
//! It does only what cannot wait: starting a new thread's perf event, opening a new library while its file is still
//! there, and telling an agent where the interpreter is. Unwinding and symbols can take long, and happen elsewhere.

mod agents;
mod cadence;
mod context;
mod event;
mod image;
mod jit_objects;
mod ledger;
mod module_files;
mod rounds;
mod schedule;
mod target;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use profile::{Clock, Exit};
use walk::cpython::Runtime;
use walk::elf;

pub(crate) use context::Context;
pub use event::{Event, Outcome, Started};
pub(crate) use image::Image;
pub(crate) use ledger::Account;
pub(crate) use rounds::Source;
pub use schedule::Schedule;

use crate::control::Request;
use crate::launch::Program;
use crate::trace::{Selection, Tracer};
use crate::{Error, Session, sys};
use agents::Agents;
use event::Batch;
use rounds::Rounds;

/// What the collector must know of a module at once, and asks those who can parse it.
#[derive(Clone, Copy)]
pub struct Inspectors {
    /// The second image is the process's executable.
    pub find_runtime: fn(elf::Image, Option<elf::Image>) -> Option<Runtime>,
    pub find_jit_list: fn(elf::Image) -> Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub rate: u32,
    pub clock: Clock,
    pub uses_perf: bool,
    pub schedule: Schedule,
}

/// Returns when the recording is to end: with how the program ended and its CPU time, if it did.
pub type AwaitEnd = Box<dyn FnOnce() -> Option<(Exit, u64)> + Send>;

pub enum Subject {
    /// Whatever joins the session.
    Agents(Session, AwaitEnd),
    /// A program of ours without an agent, until it ends.
    Launched(Program),
    /// Running processes, until they end, the time is up or we are interrupted.
    Attached(Selection),
}

pub struct Collector {
    batches: Receiver<Batch>,
    backlog: Arc<AtomicUsize>,
    requests: Sender<Request>,
    thread: JoinHandle<Option<Context>>,
    await_end: AwaitEnd,
}

impl Collector {
    pub fn start(subject: Subject, settings: Settings, inspectors: Inspectors) -> Result<Self, Error> {
        match subject {
            Subject::Agents(session, await_end) => {
                let (is_over, bell) = (Arc::new(AtomicBool::new(false)), &session.shared.header.bell);
                let agents = Agents::new(session, is_over.clone());
                let reap = move || {
                    let ending = await_end();
                    is_over.store(true, Release);
                    sys::ring_bell(bell);
                    ending
                };
                let reaper = thread::Builder::new().name("reaper".into()).spawn(reap).map_err(Error::Fork)?;
                Self::spawn(settings, inspectors, |_| Ok(agents), Box::new(|| reaper.join().ok()?))
            }
            Subject::Launched(program) => {
                let (pid, waiter_pid) = (program.pid, program.waiter_pid);
                let trace = move |context: &mut _| Tracer::of_program(context, pid, waiter_pid);
                Self::spawn(settings, inspectors, trace, Box::new(move || program.wait().ok()))
            }
            Subject::Attached(selection) => {
                Self::spawn(settings, inspectors, |context| Tracer::attach(context, selection), Box::new(|| None))
            }
        }
    }

    /// The source is made on the new thread, since only the thread that attaches can trace.
    fn spawn<S: Source>(
        settings: Settings,
        inspectors: Inspectors,
        begin: impl FnOnce(&mut Context) -> Result<S, Error> + Send + 'static,
        await_end: AwaitEnd,
    ) -> Result<Self, Error> {
        let ((sender, batches), (requests, asked), (report, begun)) =
            (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let backlog = Arc::new(AtomicUsize::new(0));
        let shared_backlog = backlog.clone();
        let work = move || {
            let mut context = Context::new(settings, inspectors);
            let source = begin(&mut context).map_err(|error| report.send(Err(error))).ok()?;
            let _ = report.send(Ok(()));
            Some(Rounds::new(source, context, settings.schedule, sender, shared_backlog).run(&asked))
        };
        let thread = thread::Builder::new().name("collector".into()).spawn(work).map_err(Error::Fork)?;
        begun.recv().map_err(|error| Error::Fork(io::Error::other(error)))??;
        Ok(Self { batches, backlog, requests, thread, await_end })
    }

    /// Each request comes back as an event, after all that was sampled before it.
    pub fn requests(&self) -> Sender<Request> {
        self.requests.clone()
    }

    /// The next events, which may be none after `timeout`; or nothing once the recording has ended.
    pub fn receive(&self, timeout: Duration) -> Option<Vec<(u32, Event)>> {
        match self.batches.recv_timeout(timeout) {
            Ok(batch) => {
                self.backlog.fetch_sub(batch.bytes, Relaxed);
                Some(batch.events)
            }
            Err(RecvTimeoutError::Timeout) => Some(Vec::new()),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }

    /// Stops sampling, and waits for a program of ours to end.
    pub fn finish(self) -> Outcome {
        drop(self.batches);
        let context = self.thread.join().ok().flatten();
        let ending = (self.await_end)();
        let Some(Context { ledger, has_paused, outcome, .. }) = context else { return Outcome::default() };
        let unexplained_ns = ending.filter(|_| !has_paused).map_or(0, |(_, cpu_ns)| ledger.unexplained(cpu_ns));
        Outcome { exit: ending.map(|(exit, _)| exit), unexplained_ns, ..outcome }
    }
}
