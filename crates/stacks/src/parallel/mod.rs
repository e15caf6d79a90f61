//! Parallel regions: a pool's worker has no caller of its own, so its frames go under the thread that started the work.
//!
//! That thread is known from its own samples, just before and just after the worker's. If none is inside the region, or
//! several are, the worker keeps its own root. Its samples stay its own either way, so views by thread are unchanged.

mod pools;

use std::collections::VecDeque;

use profile::{Builder, FrameId, Sample, StackId, state};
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

    fn membership(&mut self, builder: &Builder, stack: StackId) -> Option<Membership> {
        *self.memberships.entry(stack).or_insert_with(|| {
            let profile = &builder.profile;
            let mut kind = |frame| *self.kinds.entry(frame).or_insert_with(|| pools::kind_of(profile, frame));
            let frames: Vec<_> =
                profile.frames_down(stack).into_iter().map(|f| (kind(f), profile.frames[f].function)).collect();
            let member = pools::membership(&frames)?;
            if !member.is_worker && member.work.is_some() {
                let down = profile.frames_down(stack);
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
        let (kept, from) = match (member.work, worker.work) {
            (Some((kept, theirs)), Some((from, ours))) if theirs == ours => (kept, from),
            (_, Some((from, _))) => (member.entry + 1, from),
            (_, None) => (member.entry + 1, worker.entry),
        };
        let [mut above, below] = [caller.stack, stack].map(|stack| builder.profile.frames_down(stack));
        above.truncate(kept);
        if member.work.is_none() && pools::ends_region(&builder.profile, above[member.entry]) {
            above.pop();
            above.extend(above.last().and_then(|call| self.openings.get(call)));
        }
        builder.stack_of(above.iter().chain(&below[from..]).copied())
    }
}
