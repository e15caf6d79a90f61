//! What marks say about the time for which a run was being recorded.

use crate::*;

impl Profile {
    /// The duration of a run without its pauses, and from its last reset on.
    pub fn recorded_ns(&self, run: RunId) -> Option<u64> {
        let start_ns = self.delay_ns(run);
        let end_ns = self.runs[run].ending.as_ref()?.duration_ns;
        let (mut recorded_ns, mut since_ns) = (0u64, Some(0));
        for mark in self.marks.iter().filter(|mark| mark.run == run) {
            let time_ns = mark.time_ns.saturating_sub(start_ns).min(end_ns);
            let so_far = recorded_ns.saturating_add(since_ns.map_or(0, |since| time_ns.saturating_sub(since)));
            (recorded_ns, since_ns) = match mark.kind {
                MarkKind::Start => (so_far, Some(time_ns)),
                MarkKind::Stop => (so_far, None),
                MarkKind::Reset => (0, since_ns.and(Some(time_ns))),
                _ => continue,
            };
        }
        Some(recorded_ns.saturating_add(since_ns.map_or(0, |since| end_ns - since)))
    }

    /// How long after the earliest run this one started.
    fn delay_ns(&self, run: RunId) -> u64 {
        let starts = self.runs.rows().iter().map(|run| run.started_unix_ns);
        self.runs[run].started_unix_ns - starts.min().unwrap_or(0)
    }
}
