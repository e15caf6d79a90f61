//! The memory of all runs over time, as one curve.

use profile::Profile;
use profile::memory::MemoryPoint;

/// A curve of several runs has at most about this many points.
const STEPS: u64 = 4096;

/// Each point holds until the next.
pub fn summed(profile: &Profile) -> Vec<MemoryPoint> {
    let usages = profile.memory_usage.iter().enumerate();
    let mut points: Vec<_> =
        usages.flat_map(|(run, usage)| usage.timeline.iter().map(move |&point| (run, point))).collect();
    points.sort_by_key(|(_, point)| point.time_ns);
    let is_merged = profile.memory_usage.len() > 1;
    let step_ns = points.last().filter(|_| is_merged).map_or(0, |(_, last)| last.time_ns / STEPS) + 1;

    let mut latest = vec![MemoryPoint::default(); profile.memory_usage.len()];
    let (mut sum, mut curve) = (MemoryPoint::default(), Vec::<MemoryPoint>::new());
    for (run, point) in points {
        let before = std::mem::replace(&mut latest[run], point);
        sum.resident = sum.resident.saturating_sub(before.resident).saturating_add(point.resident);
        sum.heap = sum.heap.saturating_sub(before.heap).saturating_add(point.heap);
        match curve.last_mut().filter(|last| last.time_ns / step_ns == point.time_ns / step_ns) {
            Some(last) => (last.resident, last.heap) = (last.resident.max(sum.resident), last.heap.max(sum.heap)),
            None => curve.push(MemoryPoint { time_ns: point.time_ns, ..sum }),
        }
    }
    curve
}
