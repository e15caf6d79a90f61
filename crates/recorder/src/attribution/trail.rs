//! Where a thread has been lately, and so where it was when another thread's sample was taken.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;

use profile::origin;
use runtimes::Frame;
use runtimes::executors::Executors;

use super::executors::{Task, Wait};
use super::libraries::Call;
use crate::interner::{Stack, Track};

/// A sleeping caller is looked at every 10 ms or so, and its short calls fall between the looks.
const NEAR_NS: u64 = 50_000_000;
const LOOK_NS: u64 = 2_000_000;
const MAX_SIGHTINGS: usize = 1 << 14;

pub struct Sighting {
    pub track: Rc<Track>,
    pub time_ns: u64,
    /// Missing once the thread has ended.
    pub stack: Option<Stack>,
    /// A blocked thread is seen only once, at some time after it got there, and stays until it is seen again.
    pub is_blocked: bool,
    call: OnceCell<Option<Call>>,
    wait: OnceCell<Option<Wait>>,
    task: OnceCell<Option<Executors>>,
}

impl Sighting {
    pub fn new(track: Rc<Track>, time_ns: u64, stack: Option<Stack>, is_blocked: bool) -> Self {
        Self { track, time_ns, stack, is_blocked, call: OnceCell::new(), wait: OnceCell::new(), task: OnceCell::new() }
    }

    pub fn call(&self) -> Option<&Call> {
        self.call.get_or_init(|| Call::of(self.stack.as_ref()?, self.is_blocked)).as_ref()
    }

    /// The executor in one of whose tasks it is blocked, other than for the results of more tasks.
    pub fn blocked_task(&self) -> Option<Executors> {
        let stack = self.stack.as_ref().filter(|_| self.is_blocked)?;
        *self.task.get_or_init(|| Task::of(stack).filter(|task| task.has_begun() && self.wait().is_none())?.executor)
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.wait.get_or_init(|| Wait::of(self.stack.as_ref()?)).as_ref()
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Trail(VecDeque<Sighting>);

impl Trail {
    /// Keeps what tells where the thread was in the last `kept_ns`.
    pub fn push(&mut self, sighting: Sighting, kept_ns: u64) {
        let oldest_ns = sighting.time_ns.saturating_sub(kept_ns);
        // A look from outside can overtake the samples that are still in the ring.
        self.0.insert(self.0.partition_point(|known| known.time_ns <= sighting.time_ns), sighting);
        while self.0.get(1).is_some_and(|next| next.time_ns <= oldest_ns) || self.0.len() > MAX_SIGHTINGS {
            self.0.pop_front();
        }
    }

    pub fn end(&mut self, time_ns: u64) {
        let end = self.0.back().map(|last| Sighting::new(last.track.clone(), last.time_ns.max(time_ns), None, true));
        self.0.extend(end);
    }

    pub fn has_ended_by(&self, time_ns: u64) -> bool {
        self.0.back().is_none_or(|last| last.stack.is_none() && last.time_ns < time_ns)
    }

    /// The sighting that fits and stands for that time, and whether it is right beside it.
    fn at(&self, time_ns: u64, fits: &impl Fn(&Sighting) -> bool) -> Option<(&Sighting, bool)> {
        let next = self.0.partition_point(|sighting| sighting.time_ns <= time_ns);
        let (before, after) = (next.checked_sub(1).map(|index| &self.0[index]), self.0.get(next));
        let distance = |sighting: &&Sighting| sighting.time_ns.abs_diff(time_ns);
        let is_near = |sighting: &&Sighting| distance(sighting) <= NEAR_NS;
        let slept = before.is_some_and(|before| before.is_blocked);
        // Had it run for long before it was found asleep, there would be samples of that.
        let after = after.filter(|after| is_near(after) || after.is_blocked && before.is_some() && !slept);
        let beside = before.into_iter().chain(after).filter(|sighting| fits(sighting));
        // Of two sleeps, the first has lasted until about one look before the second was found.
        let is_early = |sighting: &Sighting| sighting.time_ns.saturating_sub(time_ns) > LOOK_NS && slept;
        if let Some(sighting) =
            beside.min_by_key(|sighting| (!sighting.is_blocked, is_early(sighting), distance(sighting)))
        {
            return Some((sighting, true));
        }
        if slept && after.is_none() {
            return None;
        }
        let earlier = self.0.range(..next).rev().take_while(is_near).find(|sighting| fits(sighting));
        let later = self.0.range(next..).take_while(is_near).find(|sighting| fits(sighting));
        earlier.into_iter().chain(later).min_by_key(distance).map(|sighting| (sighting, false))
    }
}

/// One sighting of each thread that was in a fitting place at that time; failing those, of each that was at about it.
pub fn callers<'a>(
    trails: impl Iterator<Item = &'a Trail>,
    time_ns: u64,
    fits: impl Fn(&Sighting) -> bool,
) -> Vec<&'a Sighting> {
    let found: Vec<_> = trails.filter_map(|trail| trail.at(time_ns, &fits)).collect();
    let any_beside = found.iter().any(|&(_, is_beside)| is_beside);
    found.into_iter().filter(|&(_, is_beside)| is_beside == any_beside).map(|(sighting, _)| sighting).collect()
}

/// The Python frames that all these stacks end with, if that is true of whichever one asked for the work and is of use.
pub fn shared_lines(stacks: &[Stack]) -> Option<Stack> {
    fn lines(stack: &Stack) -> impl Iterator<Item = &Stack> {
        stack.ancestors().filter(|stack| stack.frame().function.layer.is_python())
    }
    let (first, others) = stacks.split_first()?;
    let shared = |other| lines(first).zip(lines(other)).take_while(|(one, two)| one.frame() == two.frame()).count();
    let len = others.iter().map(shared).min()?;
    if stacks.iter().all(|stack| lines(stack).count() == len) {
        return lines(first).next().cloned();
    }
    // All calls of a library end in the same few lines of its own, which say nothing.
    let is_telling = |frame: &Rc<Frame>| frame.file.as_ref().is_some_and(|file| !origin::is_installed(&file.path));
    let frames: Vec<_> = lines(first).take(len).map(|stack| stack.frame().clone()).collect();
    frames.iter().any(is_telling).then(|| Stack::extend(None, frames.into_iter().rev()))?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interner::Process;

    const MS: u64 = 1_000_000;

    /// Each sighting has its time, whether it is blocked, and whether it fits. The result is the time of the one chosen.
    fn chosen(sightings: &[(u64, bool, bool)], time_ms: u64) -> Option<u64> {
        let (mut trail, track) = (Trail::default(), Track::thread(&Rc::new(Process { pid: 1 }), 1, ""));
        for &(time_ms, is_blocked, fits) in sightings {
            let stack = fits.then(|| Stack::with_state(None, profile::state::GC));
            trail.push(Sighting::new(track.clone(), time_ms * MS, stack, is_blocked), u64::MAX);
        }
        trail.at(time_ms * MS, &|sighting| sighting.stack.is_some()).map(|(sighting, _)| sighting.time_ns / MS)
    }

    #[test]
    fn a_sleep_lasts_until_just_before_the_next_sighting() {
        let sleeps = [(10, true, true), (110, true, true)];
        assert_eq!([100, 109, 900].map(|time_ms| chosen(&sleeps, time_ms)), [10, 110, 110].map(Some));
    }

    #[test]
    fn a_sleep_that_is_found_late_began_after_the_last_sample_of_a_thread_that_was_there() {
        assert_eq!(chosen(&[(10, false, false), (200, true, true)], 20), Some(200));
        assert_eq!(chosen(&[(10, true, false), (200, true, true)], 20), None);
        assert_eq!(chosen(&[(200, true, true)], 20), None);
    }

    #[test]
    fn a_call_that_no_look_has_met_goes_to_one_nearby() {
        let sightings = [(10, true, true), (12, false, false), (30, false, false), (200, false, false)];
        assert_eq!([20, 100].map(|time_ms| chosen(&sightings, time_ms)), [Some(10), None]);
    }
}
