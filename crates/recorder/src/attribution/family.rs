//! All processes of a recording: where their threads have been, and which of them waits for an executor's worker.

use std::ops::RangeInclusive;

use profile::{Activity, state};
use runtimes::executors::Executors;
use rustc_hash::FxHashMap;

use super::executors::Task;
use super::trail::{self, Sighting, Trail};
use crate::interner::{Stack, Track};

/// A fork server or a supervisor may stand between a worker and the process that waits for it.
const GENERATIONS: usize = 3;
/// A worker may itself wait for other workers.
const MAX_NESTING: usize = 4;
/// An executor whose samples are further apart than this has been idle in between.
const PAUSE_NS: u64 = 250_000_000;

#[derive(Default)]
struct Member {
    parent_pid: Option<u32>,
    trails: FxHashMap<u32, Trail>,
    /// The latest time in which each of its executors had work.
    busy: FxHashMap<Crew, RangeInclusive<u64>>,
    ended_ns: Option<u64>,
}

/// The workers of one executor, as far as they can be told from those of another.
#[derive(PartialEq, Eq, Hash)]
struct Crew {
    kind: Executors,
    /// What the names of its threads start with.
    prefix: String,
}

impl Crew {
    fn of(track: &Track, kind: Executors) -> Self {
        let name = track.name();
        let numbered = name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
        Self { kind, prefix: numbered.filter(|_| kind == Executors::THREADS).map_or("", |(prefix, _)| prefix).into() }
    }
}

/// By pid.
#[derive(Default)]
pub struct Family(FxHashMap<u32, Member>);

impl Family {
    /// `parent_pid` is its own after an `exec`.
    pub fn start_process(&mut self, pid: u32, parent_pid: u32) {
        let before = self.0.remove(&pid).and_then(|member| member.parent_pid);
        let parent_pid = if parent_pid == pid { before } else { Some(parent_pid) };
        self.0.insert(pid, Member { parent_pid, ..Member::default() });
    }

    pub fn end_process(&mut self, pid: u32, time_ns: u64) {
        if let Some(member) = self.0.get_mut(&pid) {
            member.trails.values_mut().for_each(|trail| trail.end(time_ns));
            member.ended_ns = Some(time_ns);
        }
    }

    pub fn end_thread(&mut self, track: &Track, time_ns: u64) {
        let trail = self.0.get_mut(&track.process.pid).and_then(|member| member.trails.get_mut(&track.tid));
        trail.into_iter().for_each(|trail| trail.end(time_ns));
    }

    /// Drops the threads and processes that had ended by then.
    pub fn forget(&mut self, time_ns: u64) {
        self.0.retain(|_, member| {
            member.trails.retain(|_, trail| !trail.has_ended_by(time_ns));
            member.busy.retain(|_, span| *span.end() >= time_ns);
            member.ended_ns.is_none_or(|ended_ns| ended_ns >= time_ns)
        });
    }

    pub fn observe(&mut self, sighting: Sighting, kept_ns: u64) {
        if let Some(member) = self.0.get_mut(&sighting.track.process.pid) {
            member.trails.entry(sighting.track.tid).or_default().push(sighting, kept_ns);
        }
    }

    /// Those of the other threads of a track's process.
    pub fn trails_beside<'a>(&'a self, track: &'a Track) -> impl Iterator<Item = &'a Trail> {
        self.trails_in(track.process.pid, track)
    }

    fn trails_in<'a>(&'a self, pid: u32, except: &'a Track) -> impl Iterator<Item = &'a Trail> {
        let trails = self.0.get(&pid).into_iter().flat_map(|member| &member.trails);
        trails.filter(move |&(&tid, _)| (pid, tid) != (except.process.pid, except.tid)).map(|(_, trail)| trail)
    }

    /// The processes that may own a worker's executor, nearest first.
    fn owners(&self, worker: &Track, kind: Executors) -> impl Iterator<Item = u32> {
        let pid = worker.process.pid;
        let is_thread = worker.tid != pid && kind.intersects(Executors::THREADS | Executors::POOL);
        let line = std::iter::successors(Some(pid), |pid| self.0.get(pid)?.parent_pid);
        // Dask's workers are threads, in the client's process or in one of their own.
        line.take(if is_thread { 1 } else { GENERATIONS + 1 }).skip(usize::from(!is_thread && kind != Executors::DASK))
    }

    pub fn note_work(&mut self, track: &Track, kind: Executors, time_ns: u64) {
        for pid in self.owners(track, kind).collect::<Vec<_>>() {
            let Some(owner) = self.0.get_mut(&pid) else { continue };
            let span = owner.busy.entry(Crew::of(track, kind)).or_insert(time_ns..=time_ns);
            let start_ns = if time_ns.saturating_sub(*span.end()) > PAUSE_NS { time_ns } else { *span.start() };
            *span = start_ns..=time_ns.max(*span.end());
        }
    }

    /// A worker's stack under the line that waits for it, or else from its own function. Any other stays as it is.
    pub fn place(&self, track: &Track, time_ns: u64, activity: Activity, stack: Stack) -> Stack {
        let Some(task) = Task::of(&stack) else { return stack };
        let above = match task.executor {
            Some(_) if task.is_idle(activity) => Some(Stack::with_state(None, state::IDLE)),
            Some(kind) => self.waiter(track, kind, time_ns, MAX_NESTING),
            None => None,
        };
        task.under(above).unwrap_or(stack)
    }

    fn waiter(&self, worker: &Track, kind: Executors, time_ns: u64, nesting: usize) -> Option<Stack> {
        let fits = |sighting: &Sighting| sighting.wait().is_some_and(|wait| wait.awaited.intersects(kind));
        let (owner, waiters) = self.owners(worker, kind).find_map(|owner| {
            let waiters = trail::callers(self.trails_in(owner, worker), time_ns, fits);
            (!waiters.is_empty()).then_some((owner, waiters))
        })?;
        let waits: Vec<_> = waiters.iter().filter_map(|sighting| sighting.wait()).collect();

        // A stack does not tell which executor a future is from.
        let crew = &Crew::of(worker, kind);
        let is_rival = |other: &Crew| other != crew && waits.iter().any(|wait| wait.awaited.intersects(other.kind));
        let is_busy = |(other, span): (&Crew, &RangeInclusive<u64>)| span.contains(&time_ns) && is_rival(other);
        // The CPU clock has no samples of a task that sleeps.
        let is_blocked = |it: &Sighting| it.blocked_task().is_some_and(|kind| is_rival(&Crew::of(&it.track, kind)));
        if self.0.get(&owner)?.busy.iter().any(is_busy)
            || !trail::callers(self.trails_in(owner, worker), time_ns, is_blocked).is_empty()
        {
            return None;
        }
        let calls: Vec<_> = waits.iter().map(|wait| wait.call.clone()).collect();
        let call = if let [only] = &calls[..] { only.clone() } else { trail::shared_lines(&calls)? };
        let Some(task) = Task::of(&call) else { return Some(call) };
        let outer = task.executor.zip(nesting.checked_sub(1));
        task.under(outer.and_then(|(kind, nesting)| self.waiter(&waiters[0].track, kind, time_ns, nesting)))
    }
}
