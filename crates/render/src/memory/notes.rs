//! Notes on what the figures of memory mean in this profile, and on what they miss.

use profile::{Exit, Metric, Profile};
use rustc_hash::FxHashSet;

use super::peak_resident;
use crate::figures::{bytes, counted};

/// The heap explains little if it has less than this share of resident memory, and misses more than an interpreter with
/// a few large libraries takes.
const EXPLAINED_SHARE: f64 = 0.5;
const NOTABLE_BYTES: u64 = 150_000_000;
const SIGKILL: i32 = 9;

/// For a view of `metric`.
pub fn notes(profile: &Profile, metric: Metric) -> Vec<String> {
    if !profile.has_allocations() || !metric.is_heap() {
        return Vec::new();
    }
    let notes = [killed(profile, metric), explains_little(profile), across_processes(profile, metric)];
    notes.into_iter().flatten().collect()
}

/// The resident part of the heap's peak, and the peak of resident memory, if the first explains little of the second.
pub(super) fn unexplained(profile: &Profile) -> Option<(u64, u64)> {
    let peaks = profile.memory_usage.iter().filter_map(|usage| usage.heap_peak);
    let heap = peaks.map(|peak| peak.bytes - peak.untouched).fold(0, u64::saturating_add);
    let resident = peak_resident(profile)?;
    ((heap as f64) < EXPLAINED_SHARE * resident as f64 && resident - heap >= NOTABLE_BYTES).then_some((heap, resident))
}

fn explains_little(profile: &Profile) -> Option<String> {
    let (heap, resident) = unexplained(profile)?;
    let is_shared = profile.memory_usage.iter().any(|usage| usage.peak_processes > 1);
    Some(format!(
        "The heap explains only {} of the {} that were resident. The rest may be {}mapped files, or in an allocator \
         that is not seen, such as that of Polars or PyPy. `--metric resident` shows where it grew.",
        bytes(heap),
        bytes(resident),
        if is_shared { "pages that count once for each process that shares them, " } else { "" },
    ))
}

fn killed(profile: &Profile, metric: Metric) -> Option<String> {
    let mut exits = profile.runs.rows().iter().filter_map(|run| run.ending.as_ref()?.exit);
    (metric == Metric::Peak && exits.any(|exit| exit == Exit::Signal(SIGKILL))).then(|| {
        "The program was killed, as happens for lack of memory. `--metric retained` shows what it held at that moment.".into()
    })
}

fn across_processes(profile: &Profile, metric: Metric) -> Option<String> {
    let processes = profile.samples_of(metric).map(|sample| &profile.processes[profile.tracks[sample.track].process]);
    let processes = processes.map(|process| (process.run, process.pid)).collect::<FxHashSet<_>>().len() as u64;
    match metric {
        Metric::Peak if profile.runs.len() > 1 => Some(format!(
            "The peak is the sum of the peaks of {}, which need not have come at one time.",
            counted(profile.runs.len() as u64, "recording")
        )),
        Metric::Peak if processes > 1 => Some(format!(
            "The peak is what {} held together at one instant. With --process, it is the peak of one alone.",
            counted(processes, "process")
        )),
        Metric::Retained if processes > 1 => {
            Some(format!("This is the sum of what each of {} held at its own end.", counted(processes, "process")))
        }
        _ => None,
    }
}
