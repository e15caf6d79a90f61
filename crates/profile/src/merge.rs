//! Joining profiles one by one, in memory that grows with the number of distinct stacks and not of profiles.

use rustc_hash::FxHashSet;

use crate::memory::MemoryUsage;
use crate::recording::{Detail, MAX_TOTAL};
use crate::totals::Totals;
use crate::*;

/// With more rows than this, tracks no longer have their own.
const MAX_ROWS: usize = 100_000;
/// With more samples than this, a timeline gets coarser. No viewer takes as many.
const MAX_TIMED_ROWS: usize = 2_000_000;
const FINEST_STEP_NS: u64 = 10_000_000;

/// What is still known of tracks and ranks when their samples have been pooled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pooled {
    pub(crate) tracks: Table<TrackId, TrackTotal>,
    pub(crate) imbalance: Imbalance,
}

/// Each message completes a sentence that starts with a file's name.
#[derive(Debug, thiserror::Error)]
#[error("brings the total to more than a century; merge fewer recordings, or choose threads with a filter")]
pub struct TooMuch;

/// Filter each profile before it is added: afterwards, its tracks may no longer be told apart.
pub struct Merger {
    builder: Builder,
    detail: Detail,
    max_rows: usize,
    total: u64,
    code_places: FxHashSet<(ModuleId, u64)>,
    /// Kept from the first profile on, since it cannot be made later.
    pooled: Pooled,
    /// The index of the rows, once they are pooled.
    pool: Option<Totals>,
    /// The span within which a timeline's like samples are added up, once they are.
    step_ns: Option<u64>,
}

struct Ids {
    tracks: Table<TrackId, TrackId>,
    functions: Table<FunctionId, FunctionId>,
    stacks: Table<StackId, StackId>,
}

impl Merger {
    pub fn new(detail: Detail) -> Self {
        Self::with_limit(detail, if detail == Detail::Samples { MAX_TIMED_ROWS } else { MAX_ROWS })
    }

    pub fn with_limit(detail: Detail, max_rows: usize) -> Self {
        let detail = if matches!(detail, Detail::Causes | Detail::Outline) { Detail::Stacks } else { detail };
        let (builder, total, code_places, pooled, pool, step_ns) = Default::default();
        Self { builder, detail, max_rows, total, code_places, pooled, pool, step_ns }
    }

    /// `part` is the profile of one recording.
    pub fn add(&mut self, part: &Profile) -> Result<(), TooMuch> {
        let total = part.samples.iter().try_fold(self.total, |total, sample| total.checked_add(sample.value));
        self.total = total.filter(|&total| total <= MAX_TOTAL).ok_or(TooMuch)?;
        self.builder.profile.metric = part.metric;
        self.builder.profile.ownership.join(&part.ownership);
        let ids = self.add_tables(part);
        let translate = |sample: &Sample| Sample {
            track: ids.tracks[sample.track],
            stack: ids.stacks[sample.stack],
            address: if self.detail == Detail::Stacks { 0 } else { sample.address },
            ..*sample
        };
        let mut batch: Vec<_> = part.samples.iter().map(translate).collect();
        if self.detail == Detail::Samples {
            self.add_to_timeline(batch);
            return Ok(());
        }

        let rows = &mut self.builder.profile.samples;
        part.track_totals().rows().iter().for_each(|&time| _ = self.pooled.tracks.push(time));
        self.pooled.imbalance.join(&part.imbalance(), &ids.functions);
        if self.pool.is_none() {
            Totals::default().add(rows, &batch);
            if rows.len() <= self.max_rows {
                return Ok(());
            }
            batch = std::mem::take(rows);
        }
        batch.iter_mut().for_each(|sample| sample.track = TrackId(0));
        self.pool.get_or_insert_default().add(rows, &batch);
        Ok(())
    }

    fn add_to_timeline(&mut self, batch: Vec<Sample>) {
        let profile = &mut self.builder.profile;
        let rows = &mut profile.samples;
        rows.extend(match self.step_ns {
            Some(step_ns) => coarser(batch, step_ns),
            None => batch,
        });
        if rows.len() <= self.max_rows || profile.runs.len() == 1 {
            return;
        }
        let length_ns = rows.iter().map(|sample| sample.time_ns).max().unwrap_or(0);
        while rows.len() > self.max_rows / 2 && self.step_ns <= Some(length_ns) {
            let step_ns = self.step_ns.map_or(FINEST_STEP_NS, |step_ns| step_ns.saturating_mul(4));
            (*rows, self.step_ns) = (coarser(std::mem::take(rows), step_ns), Some(step_ns));
        }
    }

    /// The merged profile, with times that count from the start of the earliest run.
    pub fn finish(self) -> Profile {
        let mut profile = Profile { pooled: self.pool.and(Some(self.pooled)), ..self.builder.profile };
        if let Some(step_ns) = self.step_ns {
            profile.runs[RunId(0)].note(Note::CoarseTimeline { step_ns });
        }
        let start = profile.runs.rows().iter().map(|run| run.started_unix_ns).min().unwrap_or(0);
        let delays = profile.runs.map(|run| (run.started_unix_ns - start).min(MAX_TOTAL));
        let track_delays = profile.tracks.map(|track| delays[profile.processes[track.process].run]);
        profile.samples.iter_mut().for_each(|sample| sample.time_ns += track_delays[sample.track]);
        profile.marks.iter_mut().for_each(|mark| mark.time_ns = mark.time_ns.saturating_add(delays[mark.run]));
        for usage in &mut profile.memory_usage {
            let delay = |time_ns: &mut u64| *time_ns = time_ns.saturating_add(delays[usage.run]);
            usage.timeline.iter_mut().for_each(|point| delay(&mut point.time_ns));
            usage.heap_peak.iter_mut().for_each(|peak| delay(&mut peak.time_ns));
        }
        profile.processes = profile.processes.map(|process| Process {
            started_ns: process.started_ns.saturating_add(delays[process.run]),
            ..process.clone()
        });
        profile
    }

    fn add_tables(&mut self, part: &Profile) -> Ids {
        let builder = &mut self.builder;
        let profile = &mut builder.profile;
        let runs = part.runs.map(|run| profile.runs.push(run.clone()));
        let first_process = profile.processes.len() as u32;
        let processes = part.processes.map(|row| {
            let parent = row.parent.map(|parent| ProcessId(first_process + parent.0));
            profile.processes.push(Process { run: runs[row.run], parent, ..row.clone() })
        });
        let tracks =
            part.tracks.map(|row| profile.tracks.push(Track { process: processes[row.process], ..row.clone() }));
        for usage in &part.memory_usage {
            let timeline = if self.detail == Detail::Samples { usage.timeline.clone() } else { Vec::new() };
            profile.memory_usage.push(MemoryUsage { run: runs[usage.run], timeline, ..*usage });
        }
        let marks = part.marks.iter().filter(|mark| self.detail == Detail::Samples || mark.kind.region().is_none());
        profile.marks.extend(marks.map(|row| Mark {
            run: runs[row.run],
            track: row.track.map(|id| tracks[id]),
            ..row.clone()
        }));

        let modules = part.modules.map(|row| builder.module(row.clone()));
        let files = part.files.map(|row| builder.file(row.clone()));
        let file = |file: Option<FileId>| file.map(|id| files[id]);
        let functions = part.functions.map(|row| {
            builder.function(Function { module: row.module.map(|id| modules[id]), file: file(row.file), ..row.clone() })
        });
        let frames = part
            .frames
            .map(|row| builder.frame(Frame { function: functions[row.function], file: file(row.file), ..*row }));
        let mut stacks: Table<StackId, StackId> = Table::default();
        for row in part.stacks.rows() {
            stacks.push(builder.stack(row.parent.map(|parent| stacks[parent]), frames[row.frame]));
        }
        for row in part.machine_code.iter().filter(|_| self.detail != Detail::Stacks) {
            let (function, module) = (functions[row.function], modules[row.module]);
            if self.code_places.insert((module, row.address)) {
                let lines = row.lines.iter().map(|line| CodeLine { file: file(line.file), ..*line }).collect();
                let (address, bytes) = (row.address, row.bytes.clone());
                builder.profile.machine_code.push(MachineCode { function, module, address, bytes, lines });
            }
        }
        Ids { tracks, functions, stacks }
    }
}

/// Adds up the like samples within each step of time.
fn coarser(mut samples: Vec<Sample>, step_ns: u64) -> Vec<Sample> {
    // No timeline shows addresses, so the step takes their place among what makes samples alike.
    samples.iter_mut().for_each(|sample| sample.address = sample.time_ns / step_ns);
    let mut rows = Vec::new();
    // Each track's samples are in one recording, so a small index finds nearly all that are alike.
    samples.chunks(MAX_TIMED_ROWS / 8).for_each(|batch| Totals::default().add(&mut rows, batch));
    rows.iter_mut().for_each(|sample| sample.address = 0);
    rows
}
