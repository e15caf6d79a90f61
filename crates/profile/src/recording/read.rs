//! Reading a recording. Nothing in a file is trusted: every id is checked as it is translated.

use std::collections::VecDeque;
use std::io::{self, Read};

use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use super::chunk::{self, Chunk};
use super::record::{self, Kind, MemoryRows, SampleColumns, StackRow};
use super::thinning::{self, Thinner};
use super::{MAGIC, MAX_TOTAL, VERSION, notes};
use crate::memory::{MemoryChange, MemoryEvent, Replay, Scope};
use crate::remap::Translation;
use crate::totals::Totals;
use crate::*;

/// A reset is written up to half a second late, so this many samples keep their times until they are added up.
const RECENT_SAMPLES: usize = 1 << 16;

/// Each message completes a sentence that starts with the file's name.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("is empty; record it again with `coresample run`")]
    Empty,
    #[error("is not a coresample recording; make one with `coresample run`")]
    OtherKind,
    #[error("has format version {0}, and this coresample reads up to {VERSION}; upgrade coresample to open it")]
    Newer(u32),
    #[error("is cut or damaged before its first sample; record it again with `coresample run`")]
    NothingIntact,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Each sample, with its time.
    Samples,
    /// Like samples added up, at the time of the first. Memory then does not grow with the length of the run.
    Totals,
    /// As `Totals`, without addresses. Far fewer samples differ then, which makes reading faster.
    Stacks,
    /// As `Totals`, for a reader that needs addresses only to find causes. Merged profiles have none.
    Causes,
    /// As `Causes`, with [thinned](state::THINNED) recursions. It is enough for a summary.
    Outline,
}

struct Reader<'a> {
    builder: Builder,
    detail: Detail,
    thinner: Option<Thinner>,
    run: Option<RunId>,
    /// The latest batches of samples, and how many they have in all.
    recent: (VecDeque<Vec<Sample>>, usize),
    reset_ns: Option<u64>,
    totals: Totals,
    replay: Option<Replay<'a>>,
    total: u64,
    code_places: FxHashSet<(ModuleId, u64)>,
}

/// What is intact of a recording, from its last reset on. If it is not whole, its run gets a note.
///
/// Memory events are kept as they are stored if `detail` has each sample, and are dropped otherwise.
pub fn read(input: impl Read, detail: Detail) -> Result<Profile, ReadError> {
    read_with_ids(input, detail, None).map(|(profile, _)| profile)
}

/// As [`read`], but memory events become the samples of the heap's metrics, and the run's usage of memory.
pub fn replay(input: impl Read, detail: Detail, scope: &dyn Scope) -> Result<Profile, ReadError> {
    read_with_ids(input, detail, Some(scope)).map(|(profile, _)| profile)
}

/// Also gives the profile's id for each of the file's. Equal rows have the same.
pub(super) fn read_with_ids(
    mut input: impl Read,
    detail: Detail,
    scope: Option<&dyn Scope>,
) -> Result<(Profile, Translation), ReadError> {
    check_header(&mut input)?;
    let (builder, recent, reset_ns, totals, total, code_places) = Default::default();
    let replay = scope.map(|scope| Replay::new(scope, detail == Detail::Samples));
    let thinner = (detail == Detail::Outline).then(Thinner::default);
    let mut reader =
        Reader { builder, detail, thinner, replay, run: None, recent, reset_ns, totals, total, code_places };
    let (mut ids, mut allowance) = (Translation::default(), chunk::Allowance::default());
    let end = loop {
        match chunk::read(&mut input, &mut allowance)? {
            Chunk::Records(records) if reader.records(&mut ids, &records).is_some() => {}
            other => break other,
        }
    };
    reader.settle(0);
    reader.replay.into_iter().for_each(|replay| replay.finish(&mut reader.builder));
    let mut profile = reader.builder.profile;
    if detail == Detail::Outline {
        thinning::drop_unsampled(&mut profile);
    }
    let run = &mut profile.runs[reader.run.ok_or(ReadError::NothingIntact)?];
    let flaw = match (end, &run.ending) {
        (Chunk::Records(_) | Chunk::Damaged, _) => Some(Note::RecordingDamaged),
        (Chunk::Cut, Some(_)) => Some(Note::RecordingCut),
        // A reader can come upon a chunk that is being written.
        (Chunk::Cut, None) => Some(Note::RecordingGrowingOrCut),
        (Chunk::End, None) => Some(Note::RecordingWithoutEnd),
        (Chunk::End, Some(_)) => None,
    };
    run.notes.extend(flaw);
    Ok((profile, ids))
}

/// The run as it began, for the price of one chunk.
pub fn first_run(input: impl Read) -> Option<Run> {
    latest_run(input, 1)
}

/// The run with its ending, if it has one.
pub fn last_run(input: impl Read) -> Option<Run> {
    latest_run(input, usize::MAX)
}

/// Whether a recording has more stack nodes than this.
pub fn has_more_stacks(mut input: impl Read, limit: u64) -> bool {
    let (mut count, mut allowance) = (0u64, chunk::Allowance::default());
    let is_recording = check_header(&mut input).is_ok();
    while is_recording
        && count <= limit
        && let Ok(Chunk::Records(records)) = chunk::read(&mut input, &mut allowance)
    {
        let all = std::iter::successors(record::split(&records), |&(.., rest)| record::split(rest));
        // A list starts with its length.
        let lengths = all.filter(|(kind, ..)| matches!(kind, Kind::Stacks)).filter_map(|(_, value, _)| decode(value));
        count = lengths.fold(count, u64::saturating_add);
    }
    count > limit
}

fn latest_run(mut input: impl Read, chunks: usize) -> Option<Run> {
    check_header(&mut input).ok()?;
    let (mut run, mut allowance) = (None, chunk::Allowance::default());
    for _ in 0..chunks {
        let Ok(Chunk::Records(records)) = chunk::read(&mut input, &mut allowance) else { break };
        let all = std::iter::successors(record::split(&records), |&(.., rest)| record::split(rest));
        let runs = all.filter(|(kind, value, _)| matches!(kind, Kind::Run) && value.len() <= kind.max_bytes());
        run = runs.last().and_then(|(_, value, _)| decode(value)).or(run);
    }
    run
}

impl Reader<'_> {
    fn records(&mut self, ids: &mut Translation, mut records: &[u8]) -> Option<()> {
        while !records.is_empty() {
            let (kind, value, rest) = record::split(records)?;
            (value.len() <= kind.max_bytes()).then(|| self.record(ids, kind, value))??;
            records = rest;
        }
        Some(())
    }

    fn record(&mut self, ids: &mut Translation, kind: Kind, value: &[u8]) -> Option<()> {
        let builder = &mut self.builder;
        let profile = &mut builder.profile;
        match kind {
            Kind::Run => match self.run {
                Some(run) => profile.runs[run] = decode(value)?,
                None => self.run = Some(profile.runs.push(decode(value)?)),
            },
            Kind::Notes => notes::restore(&mut profile.runs[self.run?].notes, &decode::<Vec<String>>(value)?),
            Kind::RunOptions => {
                profile.runs[self.run?].options = serde_json::from_str(&decode::<String>(value)?).unwrap_or_default()
            }
            Kind::Process => {
                let row: Process = decode(value)?;
                let parent = optional(&ids.processes, row.parent)?;
                // A child may be gone before its environment is read, or be given another.
                let rank = row.rank.or_else(|| profile.processes[parent?].rank);
                let row = Process { run: self.run?, parent, rank, ..row };
                ids.processes.push(profile.processes.push(row));
            }
            Kind::Thread | Kind::Task => {
                let row: Track = decode(value)?;
                let kind = if matches!(kind, Kind::Task) { TrackKind::Task } else { TrackKind::Thread };
                ids.tracks.push(profile.tracks.push(Track { process: *ids.processes.get(row.process)?, kind, ..row }));
            }
            Kind::TrackName => {
                let (track, name) = decode(value)?;
                profile.tracks[*ids.tracks.get(track)?].name = name;
            }
            Kind::ProcessTitle => {
                let (process, title) = decode(value)?;
                profile.processes[*ids.processes.get(process)?].title = Some(title);
            }
            Kind::Module => _ = ids.modules.push(builder.module(decode(value)?)),
            Kind::File => _ = ids.files.push(builder.file(decode(value)?)),
            Kind::Function => {
                let row: Function = decode(value)?;
                let (module, file) = (optional(&ids.modules, row.module)?, optional(&ids.files, row.file)?);
                let layer = if state::is_off_cpu(&row) { Layer::OffCpu } else { row.layer };
                ids.functions.push(builder.function(Function { module, file, layer, ..row }));
            }
            Kind::Frame => {
                let row: Frame = decode(value)?;
                let (function, file) = (*ids.functions.get(row.function)?, optional(&ids.files, row.file)?);
                ids.frames.push(builder.frame(Frame { function, file, ..row }));
            }
            Kind::Stacks => {
                for (distance, frame) in decode::<Vec<StackRow>>(value)? {
                    let parent = (ids.stacks.len() as u32).checked_sub(distance)?;
                    let parent = optional(&ids.stacks, (distance > 0).then_some(StackId(parent)))?;
                    let frame = *ids.frames.get(FrameId(frame))?;
                    ids.stacks.push(match &mut self.thinner {
                        Some(thinner) => thinner.stack(builder, parent, frame),
                        None => builder.stack(parent, frame),
                    });
                }
            }
            Kind::Samples => self.samples(ids, Metric::Time, decode(value)?)?,
            Kind::MetricSamples => {
                let (metric, columns) = decode(value).filter(|(metric, _): &(Metric, _)| !metric.is_heap())?;
                self.samples(ids, metric, columns)?
            }
            Kind::MemoryEvents => {
                decode::<MemoryRows>(value)?.events().try_for_each(|event| self.memory_event(event?.translate(ids)?))?
            }
            Kind::Mark => {
                let row: Mark = decode(value)?;
                self.mark(Mark { run: self.run?, track: optional(&ids.tracks, row.track)?, ..row });
            }
            Kind::MachineCode => {
                let mut row: MachineCode = decode(value)?;
                (row.function, row.module) = (*ids.functions.get(row.function)?, *ids.modules.get(row.module)?);
                for line in &mut row.lines {
                    line.file = optional(&ids.files, line.file)?;
                }
                if self.code_places.insert((row.module, row.address)) {
                    profile.machine_code.push(row);
                }
            }
            Kind::Unknown => {}
        }
        Some(())
    }

    fn mark(&mut self, mark: Mark) {
        let profile = &mut self.builder.profile;
        if mark.kind == MarkKind::Reset {
            self.reset_ns = self.reset_ns.max(Some(mark.time_ns));
            self.totals = Totals::default();
            profile.samples.clear();
            self.replay.iter_mut().for_each(|replay| replay.reset(mark.time_ns));
        }
        // A region in a loop has more marks than samples, and they mean nothing without the samples' times.
        if self.detail == Detail::Samples || mark.kind.region().is_none() {
            profile.marks.push(mark);
        }
    }

    fn memory_event(&mut self, event: MemoryEvent) -> Option<()> {
        if let MemoryChange::Allocate(new) = event.change {
            self.total = self.total.checked_add(new.repeated().weight).filter(|&total| total <= MAX_TOTAL)?;
        }
        let profile = &mut self.builder.profile;
        match &mut self.replay {
            Some(replay) => replay.add(profile, event),
            None if self.detail == Detail::Samples => profile.memory_events.push(event),
            None => {}
        }
        Some(())
    }

    fn samples(&mut self, ids: &Translation, metric: Metric, columns: SampleColumns) -> Option<()> {
        let mut batch = Vec::with_capacity(columns.samples(metric).size_hint().0);
        for row in columns.samples(metric) {
            batch.push(row?);
        }
        // Translating a stack misses the cache. In a short loop of their own, the misses overlap.
        for row in &mut batch {
            (row.track, row.stack) = (*ids.tracks.get(row.track)?, *ids.stacks.get(row.stack)?);
        }
        let total = batch.iter().try_fold(self.total, |total, sample| total.checked_add(sample.value));
        self.total = total.filter(|&total| total <= MAX_TOTAL)?;
        if !batch.is_empty() {
            self.settle(RECENT_SAMPLES);
            self.recent.1 += batch.len();
            self.recent.0.push_back(batch);
        }
        Some(())
    }

    /// Moves the oldest batches into the profile, until at most `left` samples are recent.
    fn settle(&mut self, left: usize) {
        let ((batches, count), rows) = (&mut self.recent, &mut self.builder.profile.samples);
        while *count > left
            && let Some(mut batch) = batches.pop_front()
        {
            *count -= batch.len();
            if let Some(reset_ns) = self.reset_ns {
                batch = batch.into_iter().filter_map(|sample| sample.within(&(reset_ns..u64::MAX))).collect();
            }
            if self.detail == Detail::Stacks {
                batch.iter_mut().for_each(|sample| sample.address = 0);
            }
            match self.detail {
                Detail::Samples => rows.append(&mut batch),
                Detail::Totals | Detail::Stacks | Detail::Causes | Detail::Outline => self.totals.add(rows, &batch),
            }
        }
    }
}

fn check_header(input: &mut impl Read) -> Result<(), ReadError> {
    let header = chunk::read_up_to(input, MAGIC.len() + size_of::<u32>())?;
    if header.is_empty() {
        return Err(ReadError::Empty);
    }
    let version = header.strip_prefix(&MAGIC).ok_or(ReadError::OtherKind)?;
    match u32::from_le_bytes(version.try_into().map_err(|_| ReadError::NothingIntact)?) {
        ..=VERSION => Ok(()),
        newer => Err(ReadError::Newer(newer)),
    }
}

fn decode<T: DeserializeOwned>(value: &[u8]) -> Option<T> {
    postcard::from_bytes(value).ok()
}

/// Translates an id that may be absent. The outer `None` is an id that names no row.
fn optional<I: Id>(ids: &Table<I, I>, id: Option<I>) -> Option<Option<I>> {
    id.map_or(Some(None), |id| ids.get(id).copied().map(Some))
}
