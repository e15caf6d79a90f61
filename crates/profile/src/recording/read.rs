//! Reading recordings into one profile. Nothing in a file is trusted: every id is checked as it is translated.

use std::io::{self, Read};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::DeserializeOwned;

use super::chunk::{self, Chunk};
use super::record::{self, Kind, SampleColumns, StackRow};
use super::{MAGIC, VERSION};
use crate::*;

/// A century of CPU time. Keeping the total far below `u64::MAX` lets every reader add weights freely.
const MAX_TOTAL_NS: u64 = 100 * 365 * 86_400 * 1_000_000_000;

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

/// Merges any number of recordings.
pub struct Reader {
    builder: Builder,
    detail: Detail,
    totals: FxHashMap<(ThreadId, StackId, u64, Activity), usize>,
    total_ns: u64,
    code_places: FxHashSet<(ModuleId, u64)>,
}

/// One file's ids, translated to the merged profile's.
#[derive(Default)]
struct Ids {
    run: Option<RunId>,
    processes: Table<ProcessId, ProcessId>,
    threads: Table<ThreadId, ThreadId>,
    modules: Table<ModuleId, ModuleId>,
    files: Table<FileId, FileId>,
    functions: Table<FunctionId, FunctionId>,
    frames: Table<FrameId, FrameId>,
    stacks: Table<StackId, StackId>,
}

impl Reader {
    pub fn new(detail: Detail) -> Self {
        Self {
            builder: Builder::default(),
            detail,
            totals: FxHashMap::default(),
            total_ns: 0,
            code_places: FxHashSet::default(),
        }
    }

    /// Adds what is intact of one recording. If that is not all of it, its run gets a note.
    pub fn add(&mut self, mut input: impl Read) -> Result<(), ReadError> {
        check_header(&chunk::read_up_to(&mut input, MAGIC.len() + size_of::<u32>())?)?;
        let (mut ids, mut allowance) = (Ids::default(), chunk::Allowance::default());
        let flaw = loop {
            match chunk::read(&mut input, &mut allowance)? {
                Chunk::Records(records) if self.records(&mut ids, &records).is_some() => {}
                Chunk::Records(_) | Chunk::Damaged => break Some("is damaged; this is the part before the damage"),
                Chunk::Cut => break Some("is cut short; this is the part before the cut"),
                Chunk::End => break None,
            }
        };
        let run = &mut self.builder.profile.runs[ids.run.ok_or(ReadError::NothingIntact)?];
        let unfinished = run.ending.is_none().then_some("has no end: it is still growing, or the recorder was killed");
        run.notes.extend(flaw.or(unfinished).map(|flaw| format!("The recording {flaw}.")));
        Ok(())
    }

    /// The merged profile, with times that count from the start of the earliest run.
    pub fn finish(self) -> Profile {
        let mut profile = self.builder.profile;
        let start = profile.runs.rows().iter().map(|run| run.started_unix_ns).min().unwrap_or(0);
        let delays = profile.runs.map(|run| (run.started_unix_ns - start).min(MAX_TOTAL_NS));
        if delays.rows().iter().any(|&delay| delay > 0) {
            let thread_delays = profile.threads.map(|thread| delays[profile.processes[thread.process].run]);
            profile.samples.iter_mut().for_each(|sample| sample.time_ns += thread_delays[sample.thread]);
            profile.marks.iter_mut().for_each(|mark| mark.time_ns = mark.time_ns.saturating_add(delays[mark.run]));
            profile.processes = profile.processes.map(|process| Process {
                started_ns: process.started_ns.saturating_add(delays[process.run]),
                ..process.clone()
            });
        }
        profile
    }

    fn records(&mut self, ids: &mut Ids, mut records: &[u8]) -> Option<()> {
        while !records.is_empty() {
            let (kind, value, rest) = record::split(records)?;
            (value.len() <= kind.max_bytes()).then(|| self.record(ids, kind, value))??;
            records = rest;
        }
        Some(())
    }

    fn record(&mut self, ids: &mut Ids, kind: Kind, value: &[u8]) -> Option<()> {
        let builder = &mut self.builder;
        let profile = &mut builder.profile;
        match kind {
            Kind::Run => match ids.run {
                Some(run) => profile.runs[run] = decode(value)?,
                None => ids.run = Some(profile.runs.push(decode(value)?)),
            },
            Kind::Process => {
                let row: Process = decode(value)?;
                let row = Process { run: ids.run?, parent: optional(&ids.processes, row.parent)?, ..row };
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
                ids.functions.push(builder.function(Function { module, file, ..row }));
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
                let translate = |row: Sample| {
                    Some(Sample { thread: *ids.threads.get(row.thread)?, stack: *ids.stacks.get(row.stack)?, ..row })
                };
                self.samples(
                    decode::<SampleColumns>(value)?.samples().map(|row| translate(row?)).collect::<Option<_>>()?,
                )?;
            }
            Kind::Mark => {
                let row: Mark = decode(value)?;
                profile.marks.push(Mark { run: ids.run?, thread: optional(&ids.threads, row.thread)?, ..row });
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

    fn samples(&mut self, mut batch: Vec<Sample>) -> Option<()> {
        let total_ns = batch.iter().try_fold(self.total_ns, |total, sample| total.checked_add(sample.weight_ns));
        self.total_ns = total_ns.filter(|&total| total <= MAX_TOTAL_NS)?;
        let samples = &mut self.builder.profile.samples;
        match self.detail {
            Detail::Samples => {
                samples.append(&mut batch);
                return Some(());
            }
            Detail::Stacks => batch.iter_mut().for_each(|sample| sample.address = 0),
            Detail::Totals => {}
        }
        // Finding a row and adding to it each miss the cache. In loops of their own, the misses overlap.
        let key = |sample: &Sample| (sample.thread, sample.stack, sample.address, sample.activity);
        let known: Vec<_> = batch.iter().map(|sample| self.totals.get(&key(sample)).copied()).collect();
        for (sample, row) in batch.into_iter().zip(known) {
            let row = row.unwrap_or_else(|| *self.totals.entry(key(&sample)).or_insert(samples.len()));
            match samples.get_mut(row) {
                Some(total) => {
                    total.weight_ns += sample.weight_ns;
                    total.count = total.count.saturating_add(sample.count);
                }
                None => samples.push(sample),
            }
        }
        Some(())
    }
}

fn check_header(header: &[u8]) -> Result<(), ReadError> {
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
