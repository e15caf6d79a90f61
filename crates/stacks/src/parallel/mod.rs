//! Parallel regions: a pool's worker has no caller of its own, so its frames go under the thread that started the work.
//!
//! That thread is known from its own samples, just before and just after the worker's. If none is inside the region, or
//! several are, the worker keeps its own root. Its samples stay its own either way, so views by thread are unchanged.

mod pools;

use std::collections::VecDeque;

use profile::{Builder, Carrier, Forget, FrameId, Sample, StackId, state};
use rustc_hash::{FxHashMap, FxHashSet};

pub use pools::is_runtime;
use pools::{Kind, Membership};

/// Samples this many sampling periods apart can still belong to the same run of regions.
const WINDOW_PERIODS: u64 = 8;
/// The collector looks at a sleeping caller this often.
const SHORTEST_WINDOW_NS: u64 = 30_000_000;

#[derive(Clone, Copy)]
struct Sighting {
    time_ns: u64,
    stack: StackId,
    inside: Option<Membership>,
}

/// The regions of one process.
pub struct Regions {
    window_ns: u64,
    latest_ns: u64,
    kinds: FxHashMap<FrameId, Kind>,
    memberships: FxHashMap<StackId, Option<Membership>>,
    /// Of threads that have called a pool; oldest first, and never empty.
    sightings: FxHashMap<u32, VecDeque<Sighting>>,
    workers: FxHashSet<u32>,
    /// By the frame that calls a pool, the pool's first frame while that call runs work.
    openings: FxHashMap<FrameId, FrameId>,
    /// Workers' samples wait here until their callers' later ones have arrived.
    pending: VecDeque<(Sample, Option<Membership>)>,
}

impl Regions {
    pub fn new(period_ns: u64) -> Self {
        let (kinds, memberships, sightings, workers, openings, pending) = Default::default();
        let window_ns = (WINDOW_PERIODS * period_ns).max(SHORTEST_WINDOW_NS);
        Self { window_ns, latest_ns: 0, kinds, memberships, sightings, workers, openings, pending }
    }

    /// Notes where a thread was, and returns the stack with `[spin wait]` if it was waiting in a pool.
    pub fn observe(&mut self, builder: &mut Builder, tid: u32, time_ns: u64, stack: StackId) -> StackId {
        self.latest_ns = self.latest_ns.max(time_ns);
        let inside = self.membership(builder, stack);
        if inside.is_some_and(|member| member.is_worker) {
            self.workers.insert(tid);
        } else if inside.is_some() || self.sightings.contains_key(&tid) {
            let sightings = self.sightings.entry(tid).or_default();
            while sightings.get(1).is_some_and(|next| next.time_ns < time_ns.saturating_sub(3 * self.window_ns)) {
                sightings.pop_front();
            }
            sightings.push_back(Sighting { time_ns, stack, inside });
        }
        if !inside.is_some_and(|member| member.is_waiting) {
            return stack;
        }
        let waiting = builder.state(state::SPIN_WAIT);
        builder.stack(Some(stack), waiting)
    }

    /// Gives a sample back unless it is a worker's.
    pub fn hold(&mut self, builder: &Builder, tid: u32, sample: Sample) -> Option<Sample> {
        if !self.workers.contains(&tid) {
            return Some(sample);
        }
        let member = self.membership(builder, sample.stack).filter(|member| member.is_worker);
        self.pending.push_back((sample, member));
        None
    }

    /// The next sample that has waited long enough by `now_ns`, under its caller.
    pub fn release(&mut self, builder: &mut Builder, now_ns: u64) -> Option<Sample> {
        self.pending.front().filter(|(sample, _)| sample.time_ns.saturating_add(self.window_ns) <= now_ns)?;
        let (sample, member) = self.pending.pop_front()?;
        let grafted =
            member.and_then(|member| self.graft(builder, self.caller(sample.time_ns, &member)?, sample.stack, &member));
        Some(Sample { stack: grafted.unwrap_or(sample.stack), ..sample })
    }

    pub fn end_thread(&mut self, tid: u32) {
        let time_ns = self.latest_ns;
        self.workers.remove(&tid);
        if let Some(sightings) = self.sightings.get_mut(&tid) {
            sightings.extend(sightings.back().map(|&last| Sighting { time_ns, inside: None, ..last }));
        }
        let oldest_ns = time_ns.saturating_sub(3 * self.window_ns);
        self.sightings
            .retain(|_, all| all.back().is_some_and(|last| last.inside.is_some() || last.time_ns >= oldest_ns));
    }

    pub fn carry(&mut self, carrier: &mut Carrier) {
        let carry_work = |member: &mut Option<Membership>, carrier: &mut Carrier| {
            let work = member.as_mut().and_then(|member| member.work.as_mut());
            work.into_iter().for_each(|(_, function)| *function = carrier.function(*function));
        };
        for sighting in self.sightings.values_mut().flatten() {
            sighting.stack = carrier.stack(sighting.stack);
            carry_work(&mut sighting.inside, carrier);
        }
        for (sample, member) in &mut self.pending {
            *sample = carrier.sample(*sample);
            carry_work(member, carrier);
        }
        self.openings =
            self.openings.iter().map(|(&call, &first)| (carrier.frame(call), carrier.frame(first))).collect();
        if carrier.forgets(Forget::Stacks) {
            self.memberships.clear();
        }
        if carrier.forgets(Forget::Code) {
            self.kinds.clear();
        }
    }

    fn membership(&mut self, builder: &Builder, stack: StackId) -> Option<Membership> {
        *self.memberships.entry(stack).or_insert_with(|| {
            let profile = &builder.profile;
            let mut kind = |frame| *self.kinds.entry(frame).or_insert_with(|| pools::kind_of(profile, frame));
            let down = profile.frames_down(stack);
            let frames: Vec<_> = down.iter().map(|&frame| (kind(frame), profile.frames[frame].function)).collect();
            let member = pools::membership(&frames)?;
            if !member.is_worker && member.work.is_some() && !pools::ends_region(profile, down[member.entry]) {
                self.openings.insert(down[member.entry - 1], down[member.entry]);
            }
            Some(member)
        })
    }

    fn caller(&self, time_ns: u64, worker: &Membership) -> Option<Sighting> {
        let in_pool = |sighting: &&Sighting| sighting.inside.is_some_and(|caller| caller.pool == worker.pool);
        let distance = |sighting: &&Sighting| sighting.time_ns.abs_diff(time_ns);
        let function = |member: Membership| member.work.map(|(_, function)| function);
        let nearby = |all: &VecDeque<Sighting>| {
            let near = all.iter().filter(|sighting| distance(sighting) <= self.window_ns);
            match function(*worker) {
                // A worker also spins between regions, so then the very nearest sighting must be inside one.
                None => near.min_by_key(distance).filter(in_pool).copied(),
                // A worker at work is inside a region for sure, however short that is.
                work => {
                    near.filter(in_pool).min_by_key(|s| (s.inside.and_then(function) != work, distance(s))).copied()
                }
            }
        };
        // A caller that sleeps inside a long region is not seen again until that ends.
        let asleep = |all: &VecDeque<Sighting>| {
            all.iter().rfind(|sighting| sighting.time_ns <= time_ns).filter(in_pool).copied()
        };
        let mut callers = self.sightings.values().filter_map(|all| nearby(all).or_else(|| asleep(all)));
        callers.next().filter(|_| callers.next().is_none())
    }

    /// Where both run the same function, the worker's frames join the caller's own there. Else they go below its call.
    fn graft(&self, builder: &mut Builder, caller: Sighting, stack: StackId, worker: &Membership) -> Option<StackId> {
        let member = caller.inside?;
        let [mut above, below] = [caller.stack, stack].map(|stack| builder.profile.frames_down(stack));
        let from = worker.work.map_or(worker.entry, |(depth, _)| depth);
        match (member.work, worker.work) {
            (Some((kept, theirs)), Some((_, ours))) if theirs == ours => above.truncate(kept),
            // It waits there, or runs tasks while it waits.
            _ if pools::ends_region(&builder.profile, above[member.entry]) => {
                above.truncate(member.entry);
                above.extend(above.last().and_then(|call| self.openings.get(call)));
            }
            _ => above.truncate(member.entry + 1),
        }
        builder.stack_of(above.iter().chain(&below[from..]).copied())
    }
}

#[cfg(test)]
mod tests {
    use profile::{Activity, Frame, Function, Layer, Module, ModuleFlags, ThreadId};

    use super::*;

    fn stack(builder: &mut Builder, names: &str) -> StackId {
        let frame = |name: &str| {
            let (path, flags) = match name {
                "clone" => ("libc.so.6", ModuleFlags::SYSTEM),
                _ if name.to_lowercase().starts_with("gomp") => ("libgomp.so.1", ModuleFlags::empty()),
                _ => ("solver.so", ModuleFlags::empty()),
            };
            let module = Some(builder.module(Module { path: path.into(), flags, ..Module::default() }));
            let function = builder.function(Function { module, ..Function::new(name, Layer::Native) });
            builder.frame(Frame::of(function))
        };
        let frames: Vec<_> = names.split(';').map(frame).collect();
        builder.stack_of(frames).unwrap()
    }

    #[test]
    fn a_worker_never_stands_under_the_end_of_the_region() {
        for ending in ["solve;gomp_team_end", "solve;gomp_team_end;gomp_barrier_handle_tasks;task"] {
            let (builder, mut regions) = (&mut Builder::default(), Regions::new(1));
            let worker = "clone;gomp_thread_start;body;step";
            let [opening, ending, worker] =
                ["solve;GOMP_parallel;body", ending, worker].map(|names| stack(builder, names));
            let (time_ns, thread, activity) = (10 * SHORTEST_WINDOW_NS, ThreadId(0), Activity::User);
            for (tid, time_ns, stack) in [(1, 0, opening), (1, time_ns, ending), (2, time_ns, worker)] {
                regions.observe(builder, tid, time_ns, stack);
            }
            let sample = Sample { time_ns, weight_ns: 1, address: 0, thread, stack: worker, count: 1, activity };
            assert_eq!(regions.hold(builder, 2, sample), None);
            let grafted = regions.release(builder, u64::MAX).unwrap().stack;
            assert_eq!(grafted, stack(builder, "solve;GOMP_parallel;body;step"));
        }
    }
}
