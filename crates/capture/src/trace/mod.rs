//! The ptrace engine, for processes that have no agent.
//!
//! A perf event signals a thread in user code, the signal stops it, and we read it and swallow the signal. So no system
//! call is interrupted, and nothing is ever written into the process.

mod denial;
mod newcomers;
pub(crate) mod ptrace;
mod restart;
mod thread;
mod tracee;

use std::ffi::c_int;
use std::time::Duration;

use rustc_hash::FxHashMap;

pub use denial::Denial;
pub(crate) use newcomers::is_python;

use crate::arch::SavedRegisters;
use crate::collect::{Context, Event, Image, Source};
use crate::launch::job::Mirror;
use crate::launch::signals;
use crate::outside::{Pace, Watch};
use crate::process::procfs::{self, Status};
use crate::{Error, sys};
use newcomers::{Newcomers, News};
use ptrace::Change;
use tracee::Tracee;

const REVIEW_EVERY_NS: u64 = 200_000_000;
/// With many busy threads, other work must get its turn too.
const CHANGES_PER_ROUND: usize = 256;
/// Waking a CPU from deep sleep can take longer than a sample, and the stopped thread would wait for that. So from this
/// long before a sample is due until this long after, we only take naps.
const ALERT_NS: u64 = 500_000;
const NAP: Duration = Duration::from_micros(20);
/// At higher rates a CPU has no time to fall so deep.
const ALERT_FROM_PERIOD_NS: u64 = 4_000_000;
const LAST_STOP_NS: u64 = 500_000_000;
const ENDINGS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

pub enum Selection {
    Processes(Vec<u32>),
    /// Every Python process that we may trace.
    All,
}

/// Call it before attaching, while the process has a single thread. From then on an interrupt ends the recording, and
/// the terminal cannot stop us: threads that wait for their sample to be taken would stop too.
pub fn prepare() {
    signals::block(ENDINGS.into_iter().chain([libc::SIGCHLD, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]));
    sys::allow_all_descriptors();
}

/// The command line of a running process.
pub fn command_of(pid: u32) -> Vec<std::ffi::OsString> {
    procfs::command(pid)
}

pub fn threads_of(pid: u32) -> Vec<u32> {
    procfs::threads(pid)
}

pub(crate) struct Tracer {
    tracees: FxHashMap<u32, Tracee>,
    newcomers: Newcomers,
    /// A program of ours, which we must not reap.
    program: Option<(u32, Mirror)>,
    is_over: bool,
    next_key: u32,
    review_due_ns: u64,
    /// Of interruptions, where there are no perf events.
    pace: Option<Pace>,
    stays_alert: bool,
}

impl Tracer {
    pub fn of_program(context: &mut Context, pid: u32, waiter_pid: u32) -> Result<Self, Error> {
        let mut tracer = Self::new(context, Newcomers::of_program(pid), Some((pid, Mirror::new(waiter_pid))));
        match ptrace::seize(pid).map_err(|_| Denial::of(pid)) {
            Ok(()) => tracer.adopt(context, pid, std::process::id()).begin(context),
            Err(Denial::Ended) => {}
            Err(cause) => return Err(Error::Attach { pid, cause }),
        }
        Ok(tracer)
    }

    pub fn attach(context: &mut Context, selection: Selection) -> Result<Self, Error> {
        let Selection::Processes(ids) = selection else {
            return Ok(Self::new(context, Newcomers::new([], true), None));
        };
        // A thread stands for its process.
        let pids: Vec<_> = ids.into_iter().map(|id| Status::of(id).map_or(id, |its| its.number("Tgid"))).collect();
        let mut tracer = Self::new(context, Newcomers::new(pids.iter().copied(), false), None);
        // All that is slow comes first: once seized, a process waits for us whenever it gets a signal.
        for &pid in &pids {
            if !tracer.tracees.contains_key(&pid) {
                let parent_pid = Status::of(pid).map_or(0, |its| its.number("PPid"));
                tracer.adopt(context, pid, parent_pid).image.await_interpreter(context);
            }
        }
        for &pid in tracer.tracees.keys() {
            ptrace::seize(pid).map_err(|_| Error::Attach { pid, cause: Denial::of(pid) })?;
        }
        tracer.tracees.values_mut().for_each(|tracee| tracee.begin(context));
        Ok(tracer)
    }

    /// Does all that is slow in attaching to these processes, and leaves them alone until [`Self::begin_where_allowed`].
    pub fn ready_for(context: &mut Context, pids: &[u32], first_key: u32) -> Self {
        let mut tracer =
            Self { next_key: first_key, ..Self::new(context, Newcomers::new(pids.iter().copied(), false), None) };
        for &pid in pids {
            let parent_pid = Status::of(pid).map_or(0, |its| its.number("PPid"));
            tracer.adopt(context, pid, parent_pid).image.await_interpreter(context);
        }
        tracer
    }

    /// Returns the processes that are traced from now on.
    pub fn begin_where_allowed(&mut self, context: &mut Context) -> Vec<u32> {
        let denied = self.tracees.extract_if(|&pid, _| ptrace::seize(pid).is_err());
        denied.for_each(|(_, tracee)| tracee.image.emit(context, Event::Ended));
        self.tracees.values_mut().for_each(|tracee| tracee.begin(context));
        self.tracees.keys().copied().collect()
    }

    fn new(context: &Context, newcomers: Newcomers, program: Option<(u32, Mirror)>) -> Self {
        let (tracees, pace) = (FxHashMap::default(), (!context.uses_perf).then(Pace::default));
        let stays_alert = context.uses_perf && context.period_ns >= ALERT_FROM_PERIOD_NS;
        Self { tracees, newcomers, program, is_over: false, next_key: 0, review_due_ns: 0, pace, stays_alert }
    }

    fn threads(&mut self) -> impl Iterator<Item = (&u32, &mut thread::Thread)> {
        self.tracees.values_mut().flat_map(|tracee| &mut tracee.threads)
    }

    fn adopt(&mut self, context: &mut Context, pid: u32, parent_pid: u32) -> &mut Tracee {
        self.retire(context, pid);
        self.next_key += 1;
        self.tracees.entry(pid).or_insert(Tracee::new(context, pid, parent_pid, self.next_key))
    }

    fn retire(&mut self, context: &mut Context, pid: u32) {
        self.tracees.remove(&pid).into_iter().for_each(|tracee| tracee.finish(context));
    }

    fn follow(&mut self, context: &mut Context, pid: u32, parent_pid: u32) {
        match ptrace::seize(pid).map_err(|_| Denial::of(pid)) {
            Ok(()) => self.adopt(context, pid, parent_pid).begin(context),
            Err(Denial::NoProcess | Denial::Ended) => {}
            Err(_) => context.outcome.denied_processes += 1,
        }
    }

    fn serve(&mut self, context: &mut Context) {
        for (tid, change) in std::iter::from_fn(ptrace::next_change).take(CHANGES_PER_ROUND) {
            if let Some((_, mirror)) = self.program.as_mut().filter(|(pid, _)| *pid == tid) {
                match change {
                    Change::Ended => {
                        // Its end stays in the way of all other news, so the others are left to the kernel.
                        mirror.show(None);
                        return self.is_over = true;
                    }
                    Change::JobStop(signal) => mirror.show(Some(signal)),
                    _ => mirror.show(None),
                }
            }
            let tracee = self.tracees.values_mut().find(|tracee| tracee.threads.contains_key(&tid));
            match (change, tracee) {
                (Change::Exec, _) => {
                    self.adopt(context, tid, tid).begin(context);
                    pass_on(tid, change);
                }
                (Change::Ended, Some(tracee)) => {
                    match tracee.image.pid() == tid {
                        true => self.retire(context, tid),
                        false => tracee.remove_thread(context, tid),
                    }
                    pass_on(tid, change);
                    self.newcomers.poll_now();
                }
                (_, Some(tracee)) => tracee.handle(context, tid, change),
                (_, None) => pass_on(tid, change),
            }
        }
    }

    fn welcome(&mut self, context: &mut Context) {
        for news in self.newcomers.poll(&context.locators) {
            match news {
                News::Thread { pid, tid } => self.tracees.get_mut(&pid).into_iter().for_each(|t| t.seize(context, tid)),
                News::Process { pid, .. } if self.tracees.contains_key(&pid) => {}
                News::Process { pid, parent_pid } => self.follow(context, pid, parent_pid),
                News::Unknown => self.tracees.values_mut().for_each(|tracee| tracee.seize_new_threads(context)),
            }
            self.serve(context);
        }
    }

    fn review(&mut self, context: &mut Context) {
        self.tracees.values_mut().for_each(|tracee| tracee.review(context));
        // If a thread that we had not seized yet calls `exec`, the kernel lets go of the process without a word.
        let is_free = |pid: &u32| Status::of(*pid).is_none_or(|status| status.number("TracerPid") == 0);
        for pid in self.tracees.keys().copied().filter(is_free).collect::<Vec<_>>() {
            self.retire(context, pid);
            self.follow(context, pid, pid);
        }
    }
}

impl Source for Tracer {
    fn collect(&mut self, context: &mut Context) -> bool {
        self.serve(context);
        self.welcome(context);
        let now_ns = sys::now_ns();
        self.threads().for_each(|(_, thread)| thread.end_overdue_call(now_ns));
        if sys::now_ns() >= self.review_due_ns {
            self.review_due_ns = sys::now_ns() + REVIEW_EVERY_NS;
            self.review(context);
        }
        if let Some(pace) = self.pace.as_mut().filter(|pace| sys::now_ns() >= pace.due_ns) {
            pace.run(context.period_ns, || {
                let threads = self.tracees.values_mut().flat_map(|tracee| tracee.threads.values_mut());
                threads.filter(|_| !context.is_paused).for_each(thread::Thread::interrupt_if_running);
                !context.is_paused
            });
        }
        !self.is_over && (self.program.is_some() || !self.tracees.is_empty() || self.newcomers.is_expecting())
    }

    fn wait(&mut self, patience: Duration) {
        let now_ns = sys::now_ns();
        let until_due = match &self.pace {
            Some(pace) => Some(Duration::from_nanos(pace.due_ns.saturating_sub(now_ns))),
            None if self.stays_alert => {
                let coming =
                    self.threads().map(|(_, thread)| thread.due_ns).filter(|due_ns| due_ns + ALERT_NS > now_ns);
                coming.min().map(|due_ns| Duration::from_nanos(due_ns.saturating_sub(now_ns + ALERT_NS)).max(NAP))
            }
            None => None,
        };
        // With a program of ours, the signals that end things are the program's.
        let endings = ENDINGS.into_iter().filter(|_| self.program.is_none());
        let awaited = signals::set_of(endings.chain([libc::SIGCHLD]));
        let received = signals::take(&awaited, Some(patience.min(until_due.unwrap_or(patience))));
        self.is_over |= received.is_some_and(|received| received.signal != libc::SIGCHLD);
    }

    fn watches(&mut self) -> impl Iterator<Item = (&mut Image, &mut Watch)> {
        self.tracees.values_mut().map(|tracee| (&mut tracee.image, &mut tracee.watch))
    }

    fn set_paused(&mut self, context: &mut Context, is_paused: bool) {
        self.tracees.values_mut().for_each(|tracee| tracee.set_paused(context, is_paused));
    }

    fn finish(mut self, context: &mut Context) {
        self.tracees.values_mut().for_each(|tracee| tracee.review(context));
        self.threads().for_each(|(_, thread)| thread.stop_clock());
        let mut tids: Vec<_> = self.threads().map(|(&tid, _)| tid).collect();
        // Signals and interruptions that are on their way must not outlast us.
        let deadline_ns = sys::now_ns() + LAST_STOP_NS;
        while !tids.is_empty() && sys::now_ns() < deadline_ns {
            tids.retain(|&tid| is_signalled(tid));
            tids.extend(self.threads().filter(|(_, thread)| thread.awaits_interruption()).map(|(&tid, _)| tid));
            tids.dedup();
            self.wait(Duration::from_micros(200));
            self.serve(context);
        }
        let pids: Vec<_> = self.tracees.keys().copied().collect();
        pids.iter().for_each(|&pid| self.retire(context, pid));
        // This comes last, since nothing mends a call that is ended between here and the end of this thread.
        while self.program.is_none() && sys::now_ns() < deadline_ns {
            let is_quiet = !pids.iter().any(|&pid| is_signalled(pid));
            match ptrace::next_change() {
                Some((tid, change)) => pass_on(tid, change),
                None if is_quiet => break,
                None => self.wait(Duration::from_micros(200)),
            }
        }
    }

    fn ends_on_time(&self) -> bool {
        self.program.is_none()
    }
}

/// Does what would have happened untraced.
fn pass_on(tid: u32, change: Change) {
    match change {
        Change::Ended => ptrace::take_end(tid),
        Change::Other => ptrace::take_stop(tid),
        Change::JobStop(_) => ptrace::listen(tid),
        Change::Signal(signal) => {
            let registers = SavedRegisters::of(tid).filter(|_| restart::is_ignored(tid, signal));
            registers.into_iter().for_each(|registers| restart::mend(tid, registers, &mut None, |_| sys::now_ns()));
            ptrace::resume(tid, signal, false)
        }
        Change::Interrupted | Change::Exec | Change::Call => ptrace::resume(tid, 0, false),
    }
}

/// Whether a signal is about to stop the thread.
fn is_signalled(tid: u32) -> bool {
    Status::of(tid).is_some_and(|its| {
        let is_live = its.field("State").starts_with(['R', 'S', 'D']);
        is_live && (its.mask("SigPnd") | its.mask("ShdPnd")) & !its.mask("SigBlk") != 0
    })
}
