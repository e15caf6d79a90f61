//! Reading a recording. Nothing in a file is trusted: every id is checked as it is translated.

use std::collections::VecDeque;
use std::io::{self, Read};

use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use super::chunk::{self, Chunk};
use super::record::{self, Kind, SampleColumns, StackRow};
use super::{MAGIC, MAX_TOTAL_NS, VERSION};
use crate::carry::Translation;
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
}

struct Reader {
    builder: Builder,
    detail: Detail,
    run: Option<RunId>,
    /// The latest batches of samples, and how many they have in all.
    recent: (VecDeque<Vec<Sample>>, usize),
    reset_ns: Option<u64>,
    totals: Totals,
    total_ns: u64,
    code_places: FxHashSet<(ModuleId, u64)>,
}

/// What is intact of a recording, from its last reset on. If it is not whole, its run gets a note.
pub fn read(input: impl Read, detail: Detail) -> Result<Profile, ReadError> {
    read_with_ids(input, detail).map(|(profile, _)| profile)
}

/// Also gives the profile's id for each of the file's. Equal rows have the same.
pub(super) fn read_with_ids(mut input: impl Read, detail: Detail) -> Result<(Profile, Translation), ReadError> {
    check_header(&mut input)?;
    let (builder, recent, reset_ns, totals, total_ns, code_places) = Default::default();
    let mut reader = Reader { builder, detail, run: None, recent, reset_ns, totals, total_ns, code_places };
    let (mut ids, mut allowance) = (Translation::default(), chunk::Allowance::default());
    let end = loop {
        match chunk::read(&mut input, &mut allowance)? {
            Chunk::Records(records) if reader.records(&mut ids, &records).is_some() => {}
            other => break other,
        }
    };
    reader.settle(0);
    let mut profile = reader.builder.profile;
    let run = &mut profile.runs[reader.run.ok_or(ReadError::NothingIntact)?];
    let flaw = match (end, &run.ending) {
        (Chunk::Records(_) | Chunk::Damaged, _) => Some("is damaged; this is the part before the damage"),
        (Chunk::Cut, Some(_)) => Some("is cut short; this is the part before the cut"),
        // A reader can come upon a chunk that is being written.
        (Chunk::Cut, None) => Some("is still growing, or was cut short; this is the part so far"),
        (Chunk::End, None) => Some("has no end: it is still growing, or the recorder was killed"),
        (Chunk::End, Some(_)) => None,
    };
    run.notes.extend(flaw.map(|flaw| format!("The recording {flaw}.")));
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

impl Reader {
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
            Kind::Process => {
                let row: Process = decode(value)?;
                let parent = optional(&ids.processes, row.parent)?;
                // A child may be gone before its environment is read, or be given another.
                let rank = row.rank.or_else(|| profile.processes[parent?].rank);
                let row = Process { run: self.run?, parent, rank, ..row };
                ids.processes.push(profile.processes.push(row));
            }
            Kind::Thread => {
                let row: Thread = decode(value)?;
                ids.threads.push(profile.threads.push(Thread { process: *ids.processes.get(row.process)?, ..row }));
            }
            Kind::ThreadName => {
                let (thread, name) = decode(value)?;
                profile.threads[*ids.threads.get(thread)?].name = name;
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
                    ids.stacks.push(builder.stack(parent, *ids.frames.get(FrameId(frame))?));
                }
            }
            Kind::Samples => {
                let columns: SampleColumns = decode(value)?;
                let mut batch = Vec::with_capacity(columns.samples().size_hint().0);
                for row in columns.samples() {
                    batch.push(row?);
                }
                // Translating a stack misses the cache. In a short loop of their own, the misses overlap.
                for row in &mut batch {
                    (row.thread, row.stack) = (*ids.threads.get(row.thread)?, *ids.stacks.get(row.stack)?);
                }
                self.samples(batch)?;
            }
            Kind::Mark => {
                let row: Mark = decode(value)?;
                self.mark(Mark { run: self.run?, thread: optional(&ids.threads, row.thread)?, ..row });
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
        }
        // A region in a loop has more marks than samples, and they mean nothing without the samples' times.
        if self.detail == Detail::Samples || mark.kind.region().is_none() {
            profile.marks.push(mark);
        }
    }

    fn samples(&mut self, batch: Vec<Sample>) -> Option<()> {
        let total_ns = batch.iter().try_fold(self.total_ns, |total, sample| total.checked_add(sample.weight_ns));
        self.total_ns = total_ns.filter(|&total| total <= MAX_TOTAL_NS)?;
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
                Detail::Totals | Detail::Stacks => self.totals.add(rows, &batch),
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
