//! What the view by task leaves out.

use crate::*;

/// Less CPU time than this outside tasks is no news: a program has to start.
const NOTABLE_NS: u64 = 250_000_000;
const NOTABLE_SHARE: f64 = 0.1;

impl Profile {
    pub fn has_tasks(&self) -> bool {
        self.tracks.rows().iter().any(|track| track.kind == TrackKind::Task)
    }

    /// For a recording that still has the samples of both its threads and its tasks.
    pub fn note_on_time_outside_tasks(&self) -> Option<Note> {
        let cpu_ns = |kind| -> u64 {
            let running = self.samples_of(Metric::Time).filter(|sample| sample.activity != Activity::OffCpu);
            running.filter(|sample| self.tracks[sample.track].kind == kind).map(|sample| sample.value).sum()
        };
        let all_ns = cpu_ns(TrackKind::Thread);
        let ns = all_ns.saturating_sub(cpu_ns(TrackKind::Task));
        (ns >= NOTABLE_NS && ns as f64 >= NOTABLE_SHARE * all_ns as f64).then_some(Note::OutsideTasks { ns })
    }
}
