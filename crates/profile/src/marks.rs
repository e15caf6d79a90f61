//! What marks say about time: when a run was being recorded, and when a thread was in a region.

use std::ops::Range;

use rustc_hash::FxHashMap;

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
                MarkKind::RegionBegin(_) | MarkKind::RegionEnd(_) => continue,
            };
        }
        Some(recorded_ns.saturating_add(since_ns.map_or(0, |since| end_ns - since)))
    }

    /// How long after the earliest run this one started.
    fn delay_ns(&self, run: RunId) -> u64 {
        let starts = self.runs.rows().iter().map(|run| run.started_unix_ns);
        self.runs[run].started_unix_ns - starts.min().unwrap_or(0)
    }

    /// For each thread, the times at which it was in any wanted region: in order, and without overlap.
    pub(crate) fn region_spans(&self, wanted: impl Fn(&str) -> bool) -> Table<ThreadId, Vec<Range<u64>>> {
        let mut spans = self.threads.map(|_| Vec::new());
        let mut open = FxHashMap::<_, Vec<u64>>::default();
        let mut close = |run, thread, span: Range<u64>| match thread {
            Some(thread) => spans[thread].push(span),
            None => {
                let of_run = self.threads.iter().filter(|(_, thread)| self.processes[thread.process].run == run);
                of_run.for_each(|(thread, _)| spans[thread].push(span.clone()));
            }
        };
        for &Mark { run, thread, time_ns, ref kind } in &self.marks {
            match kind {
                MarkKind::RegionBegin(name) if wanted(name) => {
                    open.entry((run, thread, name)).or_default().push(time_ns)
                }
                MarkKind::RegionEnd(name) => {
                    let begun = open.get_mut(&(run, thread, name)).and_then(Vec::pop);
                    begun.into_iter().for_each(|start_ns| close(run, thread, start_ns..time_ns.max(start_ns)));
                }
                _ => {}
            }
        }
        for ((run, thread, _), starts) in open {
            starts.into_iter().for_each(|start_ns| close(run, thread, start_ns..u64::MAX));
        }
        spans.map(|spans| without_overlap(spans.clone()))
    }
}

fn without_overlap(mut spans: Vec<Range<u64>>) -> Vec<Range<u64>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

impl MarkKind {
    pub fn region(&self) -> Option<&str> {
        match self {
            Self::RegionBegin(name) | Self::RegionEnd(name) => Some(name),
            Self::Start | Self::Stop | Self::Reset => None,
        }
    }
}
