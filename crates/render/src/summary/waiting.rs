//! Why a recording of CPU time explains only a part of a run's duration.

use profile::{Clock, Metric, Note, Profile};

use crate::figures::duration;

const NOTICEABLE_NS: u64 = 500_000_000;
/// The share of the run in which no CPU was used, from which on that is worth a note.
const MUCH: f64 = 0.4;
const NEARLY_ALL: f64 = 0.9;

/// Threads can wait while others work, so the figure is the least that the program can have waited.
pub fn note(profile: &Profile) -> Option<String> {
    let is_filtered = |note: &Note| matches!(note, Note::Filtered { .. });
    if profile.metric != Metric::Time || profile.runs.rows().iter().any(|run| run.notes.iter().any(is_filtered)) {
        return None;
    }
    let on_cpu_ns = profile.total();
    profile.runs.iter().filter(|(_, run)| run.clock == Clock::Cpu).find_map(|(id, run)| {
        let recorded_ns = profile.recorded_ns(id)?;
        let idle_ns = recorded_ns.checked_sub(on_cpu_ns).filter(|&ns| ns >= NOTICEABLE_NS)?;
        let share = Some(idle_ns as f64 / recorded_ns as f64).filter(|&share| share >= MUCH)?;
        let span = format!("for {} of its {}", duration(idle_ns), duration(recorded_ns));
        Some(if run.ending.as_ref().is_some_and(|ending| ending.throttled_ns > recorded_ns / 2) {
            "The program was mostly held back by a CPU quota. Raise the quota.".into()
        } else if run.notes.iter().any(Note::hides_work) {
            // The time of a child that nobody waits for is in no count of ours.
            let amount = if share >= NEARLY_ALL {
                "Little CPU time was seen".into()
            } else {
                format!("No CPU time was seen {span}")
            };
            format!(
                "{amount}. The work may be in what went unsampled, as the other notes say. \
                 If the program was waiting instead, `--clock wall` shows what for."
            )
        } else if super::event_loop::has_run(profile) {
            format!(
                "The program was waiting or preempted {span}. `--clock async` shows the lines that its tasks awaited."
            )
        } else {
            format!("The program was waiting or preempted {span}. `--clock wall` shows why.")
        })
    })
}
