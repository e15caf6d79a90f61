//! The thread that gathers samples, from agents or with `ptrace`, and looks at blocked threads.
//!
//! It does only what cannot wait: starting a new thread's perf event, opening a new library while its file is still
//! there, and telling an agent where the interpreter is. Unwinding and symbols can take long, and happen elsewhere.

mod accounting;
mod agents;
mod aliasing;
mod block;
mod cadence;
mod callers;
mod context;
mod diagnosis;
mod event;
mod exits;
mod heap;
mod image;
mod jit_objects;
mod lifetime;
mod module_files;
mod rate;
mod resident;
mod rounds;
mod sampled_thread;
mod schedule;
mod target;
mod title;
mod unsampled;
mod untouched;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use profile::Clock;

pub(crate) use accounting::Account;
pub(crate) use context::Context;
use context::Tally;
pub use event::{ClockSample, Event, Outcome, Phase, SampledBlock, Started};
pub(crate) use image::Image;
pub(crate) use rounds::Source;
pub use schedule::Schedule;

use crate::control::Requests;
use crate::launch::{Ended, Program};
use crate::trace::{Selection, Tracer};
use crate::{Error, Session, sys};
use agents::Agents;
use block::Block;
use event::Batch;
use rounds::Rounds;

#[derive(Clone, Copy)]
pub struct Settings {
    pub rate: u32,
    /// The rate is only that of the start.
    pub is_rate_auto: bool,
    pub clock: Clock,
    pub uses_perf: bool,
    /// The mean number of bytes between sampled allocations, if those are wanted.
    pub allocation_interval: Option<u64>,
    pub schedule: Schedule,
}

/// Returns when the recording is to end, with how the program ended if it did.
pub type AwaitEnd = Box<dyn FnOnce() -> Option<Ended> + Send>;

pub enum Subject {
    /// Whatever joins the session.
    Agents(Session, AwaitEnd),
    /// The same, and the workers that the process which joins has already. See [`crate::late::earlier_workers`].
    Block(Session, AwaitEnd, Vec<u32>),
    /// A program of ours without an agent, until it ends.
    Launched(Program),
    /// Running processes, until they end, the time is up or we are interrupted.
    Attached(Selection),
}

pub struct Collector {
    batches: Receiver<Batch>,
    backlog: Arc<AtomicUsize>,
    requests: Requests,
    thread: JoinHandle<Option<Tally>>,
    await_end: AwaitEnd,
}

impl Collector {
    /// `search_folders` are those in which our own user has sources and debug files looked for.
    pub fn start(subject: Subject, settings: Settings, search_folders: Vec<PathBuf>) -> Result<Self, Error> {
        let wakeups = match &subject {
            Subject::Agents(session, _) | Subject::Block(session, ..) => Some(&session.shared.header.wakeups),
            Subject::Launched(_) | Subject::Attached(_) => None,
        };
        let mut collector = match subject {
            Subject::Agents(session, await_end) => {
                let (is_over, await_end) = reap(&session, await_end)?;
                Self::spawn(settings, search_folders, |_| Ok(Agents::new(session, is_over)), await_end)
            }
            Subject::Block(session, await_end, workers) => {
                let (is_over, await_end) = reap(&session, await_end)?;
                let block = move |context: &mut _| Ok(Block::new(context, Agents::new(session, is_over), &workers));
                Self::spawn(settings, search_folders, block, await_end)
            }
            Subject::Launched(program) => {
                let (pid, waiter_pid) = (program.pid, program.waiter_pid);
                let trace = move |context: &mut _| Tracer::of_program(context, pid, waiter_pid);
                Self::spawn(settings, search_folders, trace, Box::new(move || program.wait().ok()))
            }
            Subject::Attached(selection) => {
                Self::spawn(settings, search_folders, |context| Tracer::attach(context, selection), Box::new(|| None))
            }
        }?;
        collector.requests.wakeups = wakeups;
        Ok(collector)
    }

    /// The source is made on the new thread, since only the thread that attaches can trace.
    fn spawn<S: Source>(
        settings: Settings,
        search_folders: Vec<PathBuf>,
        begin: impl FnOnce(&mut Context) -> Result<S, Error> + Send + 'static,
        await_end: AwaitEnd,
    ) -> Result<Self, Error> {
        let ((sender, batches), (requests, asked), (report, begun)) =
            (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let backlog = Arc::new(AtomicUsize::new(0));
        let shared_backlog = backlog.clone();
        let work = move || {
            let mut context = Context::new(settings, search_folders);
            let source = begin(&mut context).map_err(|error| report.send(Err(error))).ok()?;
            let _ = report.send(Ok(()));
            Some(Rounds::new(source, context, settings.schedule, sender, shared_backlog).run(&asked).into_tally())
        };
        let thread = thread::Builder::new().name("collector".into()).spawn(work).map_err(Error::Fork)?;
        begun.recv().map_err(|error| Error::Fork(io::Error::other(error)))??;
        Ok(Self { batches, backlog, requests: Requests { sender: requests, wakeups: None }, thread, await_end })
    }

    /// Each request comes back as an event, after all that was sampled before it.
    pub fn requests(&self) -> Requests {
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
        let tally = self.thread.join();
        let ending = (self.await_end)();
        let exit = ending.map(|ended| ended.exit);
        let Ok(Some(Tally { mut accounting, has_paused, mut outcome })) = tally else {
            return Outcome { exit, ended_ns: sys::now_ns(), has_panicked: true, ..Outcome::default() };
        };
        let unexplained_ns = ending.filter(|_| !has_paused).map_or(0, |ended| accounting.close_all(ended.cpu_ns));
        accounting.explain(&mut outcome);
        Outcome { exit, unexplained_ns, peak_resident: ending.and_then(|ended| ended.peak_resident), ..outcome }
    }
}

/// Awaits the end on a thread of its own, which then sets the flag and rings the session's wakeups.
fn reap(session: &Session, await_end: AwaitEnd) -> Result<(Arc<AtomicBool>, AwaitEnd), Error> {
    let (is_over, wakeups) = (Arc::new(AtomicBool::new(false)), &session.shared.header.wakeups);
    let shared_is_over = is_over.clone();
    let reap = move || {
        let ending = await_end();
        shared_is_over.store(true, Release);
        sys::notify(wakeups);
        ending
    };
    let reaper = thread::Builder::new().name("reaper".into()).spawn(reap).map_err(Error::Fork)?;
    Ok((is_over, Box::new(|| reaper.join().ok()?)))
}
