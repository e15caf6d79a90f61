//! Parallel regions: a pool's worker has no caller of its own, so its frames go under the thread that started the work.
//!
//! That thread is known from its own samples, just before and just after the worker's. If none is inside the region, or
//! several may be, the worker keeps its own root. Its samples stay its own either way, so views by thread are unchanged.

use std::collections::VecDeque;
use std::rc::Rc;

use profile::state;
use runtimes::{Frame, Function, RcMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::libraries;
pub use super::pools::is_runtime;
use super::pools::{self, Kind, Membership};
use crate::interner::{Sample, Stack};

/// Samples this many sampling periods apart can still belong to the same run of regions.
const WINDOW_PERIODS: u64 = 8;
/// The collector looks at a sleeping caller this often.
const SHORTEST_WINDOW_NS: u64 = 30_000_000;

#[derive(Clone)]
struct Sighting {
    time_ns: u64,
    stack: Stack,
    inside: Option<Membership>,
}

/// The regions of one process.
pub struct Regions {
    window_ns: u64,
    latest_ns: u64,
    kinds: RcMap<Function, Kind>,
    /// Of threads that have called a pool; oldest first, and never empty.
    sightings: FxHashMap<u32, VecDeque<Sighting>>,
    workers: FxHashSet<u32>,
    /// By the frame that calls a pool, the pool's first frame while that call runs work.
    openings: FxHashMap<Rc<Frame>, Rc<Frame>>,
    /// Workers' samples wait here until their callers' later ones have arrived.
    pending: VecDeque<(Sample, Option<Membership>)>,
}

fn window_ns(period_ns: u64) -> u64 {
    (WINDOW_PERIODS * period_ns).max(SHORTEST_WINDOW_NS)
}

impl Regions {
    pub fn new(period_ns: u64) -> Self {
        let (kinds, sightings, workers, openings, pending) = Default::default();
        Self { window_ns: window_ns(period_ns), latest_ns: 0, kinds, sightings, workers, openings, pending }
    }

    pub fn set_period(&mut self, period_ns: u64) {
        self.window_ns = window_ns(period_ns);
    }

    /// Notes where a thread was, and returns the stack with `[spin wait]` if it was waiting in a pool.
    pub fn observe(&mut self, tid: u32, time_ns: u64, stack: Stack) -> Stack {
        self.latest_ns = self.latest_ns.max(time_ns);
        let inside = self.membership(&stack);
        let is_waiting = inside.as_ref().is_some_and(|member| member.is_waiting);
        if inside.as_ref().is_some_and(|member| member.is_worker) {
            self.workers.insert(tid);
        } else if inside.is_some() || self.sightings.contains_key(&tid) {
            let sightings = self.sightings.entry(tid).or_default();
            while sightings.get(1).is_some_and(|next| next.time_ns < time_ns.saturating_sub(3 * self.window_ns)) {
                sightings.pop_front();
            }
            sightings.push_back(Sighting { time_ns, stack: stack.clone(), inside });
        }
        if is_waiting { Stack::with_state(Some(stack), state::SPIN_WAIT) } else { stack }
    }

    /// Gives a sample back unless it is a worker's.
    pub fn hold(&mut self, sample: Sample) -> Option<Sample> {
        if !self.workers.contains(&sample.track.tid) {
            return Some(sample);
        }
        let member = self.membership(&sample.stack).filter(|member| member.is_worker);
        self.pending.push_back((sample, member));
        None
    }

    /// The next sample that has waited long enough by `now_ns`, under its caller.
    pub fn release(&mut self, now_ns: u64) -> Option<Sample> {
        self.pending.front().filter(|(sample, _)| sample.time_ns.saturating_add(self.window_ns) <= now_ns)?;
        let (sample, member) = self.pending.pop_front()?;
        let grafted = member.and_then(|member| match self.callers(sample.time_ns, &member)[..] {
            [] => None,
            [caller] => self.graft(caller, &sample.stack, &member),
            _ => Some(libraries::with_several_callers(&sample.stack)),
        });
        Some(Sample { stack: grafted.unwrap_or(sample.stack), ..sample })
    }

    pub fn end_thread(&mut self, tid: u32) {
        let time_ns = self.latest_ns;
        self.workers.remove(&tid);
        if let Some(sightings) = self.sightings.get_mut(&tid) {
            sightings.extend(sightings.back().map(|last| Sighting { time_ns, inside: None, ..last.clone() }));
        }
        let oldest_ns = time_ns.saturating_sub(3 * self.window_ns);
        self.sightings
            .retain(|_, all| all.back().is_some_and(|last| last.inside.is_some() || last.time_ns >= oldest_ns));
    }

    fn membership(&mut self, stack: &Stack) -> Option<Membership> {
        let mut kind =
            |frame: &Rc<Frame>| self.kinds.get_or_insert_with(&frame.function, || pools::kind_of(&frame.function));
        stack.frames_up().find(|frame| matches!(kind(frame), Kind::Pool { .. } | Kind::Blas))?;
        let down: Vec<_> = stack.path().into_iter().map(Stack::frame).collect();
        let member = pools::membership(&down.iter().map(|frame| (kind(frame), &frame.function)).collect::<Vec<_>>())?;
        if !member.is_worker && member.work.is_some() && !pools::ends_region(&down[member.entry].function) {
            self.openings.insert(down[member.entry - 1].clone(), down[member.entry].clone());
        }
        Some(member)
    }

    fn callers(&self, time_ns: u64, worker: &Membership) -> Vec<&Sighting> {
        let in_pool = |sighting: &&Sighting| sighting.inside.as_ref().is_some_and(|caller| caller.pool == worker.pool);
        let distance = |sighting: &&Sighting| sighting.time_ns.abs_diff(time_ns);
        let callers = self.sightings.values().filter_map(|all| {
            // A caller that has fallen asleep inside a region is not seen again until that ends.
            let next = all.partition_point(|sighting| sighting.time_ns <= time_ns);
            let last = all.range(..next).next_back().filter(in_pool);
            let is_asleep = |last: &&Sighting| {
                last.inside.as_ref().is_some_and(|caller| caller.is_waiting)
                    && all.get(next).is_none_or(|next| next.time_ns.saturating_sub(last.time_ns) > self.window_ns / 2)
            };
            let near = all.iter().filter(|sighting| distance(sighting) <= self.window_ns);
            let nearby = match work(worker) {
                // A worker also spins between regions, so then the very nearest sighting must be inside one.
                None => near.min_by_key(distance).filter(in_pool),
                // A worker at work is inside a region for sure, however short that is.
                ours => near.filter(in_pool).min_by_key(|s| (s.inside.as_ref().and_then(work) != ours, distance(s))),
            };
            last.filter(is_asleep).or(nearby).or(last)
        });
        let mut callers: Vec<_> = callers.collect();
        // A caller that runs the body of another region is not this worker's. One that waits may be anybody's.
        let body = |caller: &&Sighting| caller.inside.as_ref().and_then(work).cloned();
        if work(worker).is_some() && callers.iter().any(|caller| body(caller).as_ref() == work(worker)) {
            callers.retain(|caller| body(caller).is_none_or(|body| Some(&body) == work(worker)));
        }
        callers
    }

    /// Where both run the same function, the worker's frames join the caller's own there. Else they go below its call.
    fn graft(&self, caller: &Sighting, stack: &Stack, worker: &Membership) -> Option<Stack> {
        let (member, above) = (caller.inside.as_ref()?, caller.stack.path());
        let (kept, opening) = match &member.work {
            // It waits there, or runs tasks while it waits.
            _ if pools::ends_region(&above[member.entry].frame().function) => {
                (member.entry, self.openings.get(above[member.entry - 1].frame()))
            }
            Some((depth, theirs)) if Some(theirs) == work(worker) => (*depth, None),
            _ => (member.entry + 1, None),
        };
        let from = worker.work.as_ref().map_or(worker.entry, |(depth, _)| *depth);
        let below = stack.path().into_iter().skip(from).map(Stack::frame);
        Stack::extend(Some(above[kept - 1].clone()), opening.into_iter().chain(below).cloned())
    }
}

fn work(member: &Membership) -> Option<&Rc<Function>> {
    member.work.as_ref().map(|(_, function)| function)
}

#[cfg(test)]
mod tests {
    use profile::{Layer, Metric, Module, ModuleFlags};

    use super::*;
    use crate::interner::{Process, Track};

    const WORKER: &str = "clone;gomp_thread_start;body;step";

    fn stack(names: &str) -> Stack {
        let frame = |name: &str| {
            let (path, flags) = match name {
                "clone" => ("libc.so.6", ModuleFlags::SYSTEM),
                _ if name.to_lowercase().starts_with("gomp") => ("libgomp.so.1", ModuleFlags::empty()),
                "exec_blas" => ("libopenblas.so.0", ModuleFlags::empty()),
                _ => ("solver.so", ModuleFlags::empty()),
            };
            let module = Some(Rc::new(Module { path: path.into(), flags, ..Module::default() }));
            Rc::new(Frame::of(Function { module, ..Function::new(name, Layer::Native) }))
        };
        Stack::extend(None, names.split(';').map(frame)).unwrap()
    }

    /// The stack that the last of these sightings, which is thread 2's, ends up with.
    fn attributed(sightings: &[(u32, u64, &str)]) -> String {
        let mut regions = Regions::new(1);
        sightings.iter().for_each(|&(tid, time_ns, names)| _ = regions.observe(tid, time_ns, stack(names)));
        let (track, &(_, time_ns, worker)) =
            (Track::thread(&Rc::new(Process { pid: 1 }), 2, ""), sightings.last().unwrap());
        assert!(regions.hold(Sample::new(Metric::Time, 1, time_ns, track, stack(worker))).is_none());
        let grafted = regions.release(u64::MAX).unwrap().stack;
        grafted.path().iter().map(|stack| stack.frame().function.name.as_str()).collect::<Vec<_>>().join(";")
    }

    #[test]
    fn of_two_callers_a_worker_belongs_to_the_one_that_runs_its_region() {
        let (one, other) = ((1, 0, "one;GOMP_parallel;body"), (3, 0, "other;GOMP_parallel;other_body"));
        assert_eq!(attributed(&[one, other, (2, 0, WORKER)]), "one;GOMP_parallel;body;step");
        assert_eq!(attributed(&[one, (3, 0, "other;GOMP_parallel;body"), (2, 0, WORKER)]), WORKER);
    }

    #[test]
    fn a_worker_stays_with_a_sleeping_caller_until_that_wakes() {
        let (asleep, later) = ((1, 0, "first;GOMP_parallel;gomp_team_end"), 10 * SHORTEST_WINDOW_NS);
        let sightings = [asleep, (1, later + 1, "second;GOMP_parallel;body"), (2, later, WORKER)];
        assert_eq!(attributed(&sightings), "first;GOMP_parallel;body;step");
    }

    #[test]
    fn openblas_may_hand_its_work_to_openmp() {
        let caller = (1, 0, "solve;exec_blas;GOMP_parallel;body");
        assert_eq!(attributed(&[caller, (2, 0, WORKER)]), "solve;exec_blas;GOMP_parallel;body;step");
    }

    #[test]
    fn a_worker_never_stands_under_the_end_of_the_region() {
        for ending in
            ["solve;gomp_team_end", "solve;gomp_team_end;gomp_barrier_handle_tasks;task", "solve;gomp_team_end;body"]
        {
            let time_ns = 10 * SHORTEST_WINDOW_NS;
            let sightings = [(1, 0, "solve;GOMP_parallel;body"), (1, time_ns, ending), (2, time_ns, WORKER)];
            assert_eq!(attributed(&sightings), "solve;GOMP_parallel;body;step");
        }
    }
}
