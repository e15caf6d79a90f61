//! The thread that empties the rings.
//!
//! It does only what cannot wait: starting a new thread's perf event, opening a new library while its file is still
//! there, and telling an agent where the interpreter is. Unwinding and symbols can take long, and happen elsewhere.

mod blocked;
mod jit_objects;
mod ledger;
mod module_files;
mod target;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use profile::{Engine, Exit};
use walk::cpython::Runtime;
use walk::elf::Image;
use walk::record::LoadHeader;
use walk::session::LIVE;

use crate::launch::Program;
use crate::{Error, ProcessMemory, Session, sys};
use ledger::Ledger;
use module_files::ModuleFiles;
use target::Target;

const DRAIN_EVERY: Duration = Duration::from_millis(10);
const SEND_EVERY_NS: u64 = 40_000_000;
const SEND_BYTES: usize = 1 << 20;
const ROLL_CALL_EVERY_NS: u64 = 100_000_000;
/// With this much waiting to be unwound, the rings are left to fill, and the agents count what they lose.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// What the collector must know of a module at once, and asks those who can parse it.
#[derive(Clone, Copy)]
pub struct Inspectors {
    /// The second image is the process's executable.
    pub find_runtime: fn(Image, Option<Image>) -> Option<Runtime>,
    pub find_jit_list: fn(Image) -> Option<u64>,
}

pub enum Event {
    Started(Started),
    Loaded {
        header: LoadHeader,
        path: PathBuf,
        bytes: Option<&'static [u8]>,
    },
    /// An object file that a JIT compiler has registered.
    JitObject(Vec<u8>),
    /// Any other [record](walk::record::Record), with a sample's weights final.
    Record {
        kind: u32,
        bytes: Vec<u8>,
    },
    Lost {
        time_ns: u64,
        weight_ns: u64,
    },
    /// The layout of the process's PyPy, or why it is not known.
    PyPy(Result<Box<walk::pypy::Layout>, String>),
    Ended,
}

pub struct Started {
    pub pid: u32,
    /// Its own pid, if it replaces another image by `exec`.
    pub parent_pid: u32,
    pub time_ns: u64,
    pub executable: PathBuf,
    pub command: Vec<OsString>,
    pub directory: Option<PathBuf>,
    pub memory: ProcessMemory,
}

#[derive(Default)]
pub struct Outcome {
    pub exit: Option<Exit>,
    pub ended_ns: u64,
    /// CPU time of the program and its children that no process accounts for.
    pub unexplained_ns: u64,
    pub unsampled_programs: u32,
    /// Threads that stayed on their timers although perf events are allowed.
    pub threads_without_perf: u32,
}

/// Events, each with the number of the program image that it concerns.
#[derive(Default)]
struct Batch {
    events: Vec<(u32, Event)>,
    bytes: usize,
}

pub struct Collector {
    batches: Receiver<Batch>,
    backlog: Arc<AtomicUsize>,
    thread: JoinHandle<Outcome>,
}

impl Collector {
    pub fn start(session: Session, program: Program, engine: Engine, inspectors: Inspectors) -> Result<Self, Error> {
        let (ending, bell) = (Arc::new(OnceLock::new()), &session.shared.header.bell);
        let (sender, batches) = mpsc::channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let context = Context {
            ledger: Ledger::new(session.period_ns),
            session,
            uses_perf: engine == Engine::Perf,
            inspectors,
            files: ModuleFiles::default(),
            pypy: Default::default(),
            batch: Batch::default(),
            threads_without_perf: 0,
        };
        let drain = Drain { context, targets: Vec::new(), sender, backlog: backlog.clone() };
        let ended = ending.clone();
        let reap = move || {
            ended.get_or_init(|| program.wait().ok());
            sys::ring_bell(bell);
        };
        thread::Builder::new().name("reaper".into()).spawn(reap).map_err(Error::Fork)?;
        let thread = thread::Builder::new().name("collector".into()).spawn(move || drain.run(&ending));
        Ok(Self { batches, backlog, thread: thread.map_err(Error::Fork)? })
    }

    /// The next events, which may be none after `timeout`; or nothing once the program has ended.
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

    /// Waits for the program to end.
    pub fn finish(self) -> Outcome {
        drop(self.batches);
        self.thread.join().unwrap_or_default()
    }
}

/// What all targets share.
struct Context {
    session: Session,
    uses_perf: bool,
    inspectors: Inspectors,
    files: ModuleFiles,
    pypy: crate::pypy::Calibrations,
    ledger: Ledger,
    batch: Batch,
    threads_without_perf: u32,
}

struct Drain {
    context: Context,
    /// Oldest first.
    targets: Vec<Target>,
    sender: Sender<Batch>,
    backlog: Arc<AtomicUsize>,
}

impl Drain {
    fn run(mut self, ending: &OnceLock<Option<(Exit, u64)>>) -> Outcome {
        let header = &self.context.session.shared.header;
        let (mut sent_ns, mut called_ns) = (0, 0);
        let ending = loop {
            let bell = header.bell.load(Acquire);
            if let Some(&ending) = ending.get() {
                break ending;
            }
            let now_ns = sys::now_ns();
            self.adopt_new();
            if self.backlog.load(Relaxed) < MAX_BACKLOG_BYTES {
                self.targets.iter_mut().for_each(|target| target.drain(&mut self.context));
            }
            if now_ns - called_ns >= ROLL_CALL_EVERY_NS {
                called_ns = now_ns;
                self.retire_ended();
            }
            if now_ns - sent_ns >= SEND_EVERY_NS || self.context.batch.bytes >= SEND_BYTES {
                sent_ns = now_ns;
                self.send();
            }
            sys::await_bell(&header.bell, bell, DRAIN_EVERY);
        };

        let ended_ns = sys::now_ns();
        header.closed.store(1, Release);
        self.adopt_new();
        for mut target in std::mem::take(&mut self.targets) {
            // A daemon may still be writing, so the slot is not given back.
            target.is_alive();
            target.finish(&mut self.context);
        }
        self.send();
        Outcome {
            exit: ending.map(|(exit, _)| exit),
            ended_ns,
            unexplained_ns: ending.map_or(0, |(_, cpu_ns)| self.context.ledger.unexplained(cpu_ns)),
            unsampled_programs: header.unsampled_programs.load(Relaxed),
            threads_without_perf: self.context.threads_without_perf,
        }
    }

    fn adopt_new(&mut self) {
        let session = &self.context.session;
        let shared = session.shared;
        let reached = (shared.header.slots_reached.load(Acquire) as usize).min(session.slot_count);
        let mut is_known = vec![false; reached];
        self.targets.iter().filter(|target| target.index < reached).for_each(|target| is_known[target.index] = true);
        let is_new = |&index: &usize| !is_known[index] && shared.slots[index].state.load(Acquire) == LIVE;
        let mut new: Vec<_> = (0..reached).filter(is_new).collect();
        new.sort_by_cached_key(|&index| shared.slots[index].serial.load(Relaxed));

        // A forked child goes on with what its parent had sent by then.
        if !new.is_empty() && self.backlog.load(Relaxed) < MAX_BACKLOG_BYTES {
            self.targets.iter_mut().for_each(|target| target.drain(&mut self.context));
        }
        for index in new {
            let Some(mut target) = Target::new(&self.context.session, index) else { continue };
            // The same pid again means that the process has called `exec`.
            if let Some(position) = self.targets.iter().position(|old| old.pid == target.pid) {
                let mut old = self.targets.remove(position);
                old.drain(&mut self.context);
                target.succeed(&mut old);
                old.finish(&mut self.context);
                old.free(&self.context.session);
            }
            // A parent must be announced before its children.
            target.drain(&mut self.context);
            self.targets.push(target);
        }
    }

    fn retire_ended(&mut self) {
        for mut target in self.targets.extract_if(.., |target| !target.is_alive()) {
            target.finish(&mut self.context);
            target.free(&self.context.session);
        }
    }

    fn send(&mut self) {
        let batch = std::mem::take(&mut self.context.batch);
        let bytes = batch.bytes;
        self.backlog.fetch_add(bytes, Relaxed);
        if !batch.events.is_empty() && self.sender.send(batch).is_err() {
            // No one is listening any more, so the agents may as well stop.
            self.context.session.shared.header.closed.store(1, Release);
            self.targets.iter_mut().for_each(Target::stop_clocks);
        }
    }
}
