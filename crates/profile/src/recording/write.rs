//! Appending to a recording while its profile grows.

use std::io::{self, Read, Write};
use std::mem::take;

use serde::Serialize;

use super::read::{Detail, ReadError, read_with_ids};
use super::record::{self, Kind, MemoryRows, SampleColumns, StackRow};
use super::{MAGIC, VERSION, chunk, notes};
use crate::memory::MemoryEvent;
use crate::remap::Translation;
use crate::*;

const ROWS_PER_RECORD: usize = 1 << 16;
const CHUNK_BYTES: usize = 4 << 20;

/// Writes a profile of one run. Between calls, tables may grow and the run, track names and titles may change. After a
/// compaction it must be [told](Self::remap).
pub struct Writer<W> {
    chunks: Chunks<W>,
    run: Option<Run>,
    track_names: Table<TrackId, String>,
    titles: Table<ProcessId, Option<String>>,
    /// The file's ids of the rows that have been written.
    ids: Translation,
}

struct Chunks<W> {
    output: W,
    records: Vec<u8>,
    /// How many rows of each kind the file has.
    rows: [u32; Kind::Unknown as usize],
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let chunks = Chunks { output, records: Vec::new(), rows: Default::default() };
        Ok(Self {
            chunks,
            run: None,
            track_names: Table::default(),
            titles: Table::default(),
            ids: Translation::default(),
        })
    }

    /// Goes on with the recording that `input` holds. The profile to add to has its tables, and nothing else.
    pub fn resume(input: impl Read, output: W) -> Result<(Self, Profile), ReadError> {
        fn invert<I: Id>(ids: &Table<I, I>, rows: &mut u32) -> Table<I, I> {
            *rows = ids.len() as u32;
            let mut inverse = Table::default();
            for (in_file, in_profile) in ids.iter() {
                if in_profile.index() == inverse.len() {
                    inverse.push(in_file);
                }
            }
            inverse
        }
        let (profile, read) = read_with_ids(input, Detail::Stacks, None)?;
        let mut rows = [0; Kind::Unknown as usize];
        let ids = Translation {
            processes: invert(&read.processes, &mut rows[Kind::Process as usize]),
            tracks: invert(&read.tracks, &mut rows[Kind::Thread as usize]),
            modules: invert(&read.modules, &mut rows[Kind::Module as usize]),
            files: invert(&read.files, &mut rows[Kind::File as usize]),
            functions: invert(&read.functions, &mut rows[Kind::Function as usize]),
            frames: invert(&read.frames, &mut rows[Kind::Frame as usize]),
            stacks: invert(&read.stacks, &mut rows[Kind::Stacks as usize]),
        };
        let track_names = profile.tracks.map(|track| track.name.clone());
        let titles = profile.processes.map(|process| process.title.clone());
        let writer = Self { chunks: Chunks { output, records: Vec::new(), rows }, run: None, track_names, titles, ids };
        Ok((writer, Profile { samples: Vec::new(), marks: Vec::new(), machine_code: Vec::new(), ..profile }))
    }

    /// Writes all that is new in `profile`, and takes its samples, marks, machine code and memory events out.
    pub fn append(&mut self, profile: &mut Profile) -> io::Result<()> {
        if let Some(run) = profile.runs.rows().first().filter(|&run| Some(run) != self.run.as_ref()) {
            self.chunks.record(Kind::Run, run)?;
            self.chunks.record(Kind::Notes, &notes::values(&run.notes)?)?;
            self.chunks.record(Kind::RunOptions, &serde_json::to_string(&run.options)?)?;
            self.run = Some(run.clone());
        }
        self.tracks(profile)?;
        self.code(profile)?;
        self.stacks(profile)?;

        let Self { chunks, ids, .. } = self;
        let mut samples = take(&mut profile.samples);
        samples.iter_mut().for_each(|row| (row.track, row.stack) = (ids.tracks[row.track], ids.stacks[row.stack]));
        samples.sort_by_key(|sample| sample.metric);
        for rows in samples.chunk_by(|one, next| one.metric == next.metric).flat_map(|all| all.chunks(ROWS_PER_RECORD))
        {
            match rows[0].metric {
                Metric::Time => chunks.record(Kind::Samples, &SampleColumns::new(rows))?,
                metric => chunks.record(Kind::MetricSamples, &(metric, SampleColumns::new(rows)))?,
            }
        }
        for mark in take(&mut profile.marks) {
            chunks.record(Kind::Mark, &Mark { track: mark.track.map(|id| ids.tracks[id]), ..mark })?;
        }
        for mut code in take(&mut profile.machine_code) {
            (code.function, code.module) = (ids.functions[code.function], ids.modules[code.module]);
            code.lines.iter_mut().for_each(|line| line.file = line.file.map(|id| ids.files[id]));
            chunks.record(Kind::MachineCode, &code)?;
        }
        // After the marks, so that a reader knows of a reset before it replays what followed that.
        self.memory_events(take(&mut profile.memory_events))?;
        self.chunks.end()
    }

    /// Follows a [`Remapper`], which must have come right after [`Self::append`].
    pub fn remap(&mut self, OldIds { compaction, ids: old_ids }: &OldIds) {
        fn follow<I: Id, T: Clone>(table: &mut Table<I, T>, old_ids: &Table<I, I>) {
            *table = old_ids.map(|&old| table[old].clone());
        }
        let ids = &mut self.ids;
        follow(&mut self.track_names, &old_ids.tracks);
        follow(&mut self.titles, &old_ids.processes);
        follow(&mut ids.tracks, &old_ids.tracks);
        follow(&mut ids.processes, &old_ids.processes);
        if *compaction >= Compaction::Stacks {
            follow(&mut ids.stacks, &old_ids.stacks);
        }
        if *compaction >= Compaction::Code {
            follow(&mut ids.modules, &old_ids.modules);
            follow(&mut ids.files, &old_ids.files);
            follow(&mut ids.functions, &old_ids.functions);
            follow(&mut ids.frames, &old_ids.frames);
        }
    }

    pub fn into_inner(self) -> W {
        self.chunks.output
    }

    fn tracks(&mut self, profile: &Profile) -> io::Result<()> {
        let Self { chunks, ids, track_names, titles, .. } = self;
        for row in unwritten(&profile.processes, &ids.processes) {
            let row = Process { parent: row.parent.map(|id| ids.processes[id]), ..row.clone() };
            ids.processes.push(chunks.row(Kind::Process, &row)?);
            titles.push(None);
        }
        for (id, process) in profile.processes.iter() {
            if let Some(title) = process.title.as_ref().filter(|_| titles[id] != process.title) {
                titles[id].clone_from(&process.title);
                chunks.record(Kind::ProcessTitle, &(ids.processes[id], title))?;
            }
        }
        for row in unwritten(&profile.tracks, &ids.tracks) {
            let row = Track { process: ids.processes[row.process], ..row.clone() };
            chunks.record(if row.kind == TrackKind::Task { Kind::Task } else { Kind::Thread }, &row)?;
            ids.tracks.push(chunks.next_id(Kind::Thread)?);
            track_names.push(row.name);
        }
        for (id, track) in profile.tracks.iter() {
            if track_names[id] != track.name {
                track_names[id].clone_from(&track.name);
                chunks.record(Kind::TrackName, &(ids.tracks[id], &track.name))?;
            }
        }
        Ok(())
    }

    /// The recorder hears from one process after another, but a peak is a sum over all of them at one instant.
    fn memory_events(&mut self, events: Vec<MemoryEvent>) -> io::Result<()> {
        let mut latest_ns = self.ids.processes.map(|_| 0);
        let in_file = |event: MemoryEvent| {
            // Threads' clocks may disagree a little, and sorting must not put a free before its allocation.
            let time_ns = event.time_ns.max(latest_ns[event.process]);
            latest_ns[event.process] = time_ns;
            MemoryEvent { time_ns, ..event }.translate(&self.ids)
        };
        let mut events: Vec<_> = events.into_iter().filter_map(in_file).collect();
        events.sort_by_key(|event| event.time_ns);
        events
            .chunks(ROWS_PER_RECORD)
            .try_for_each(|rows| self.chunks.record(Kind::MemoryEvents, &MemoryRows::new(rows)))
    }

    fn code(&mut self, profile: &Profile) -> io::Result<()> {
        let Self { chunks, ids, .. } = self;
        for row in unwritten(&profile.modules, &ids.modules) {
            ids.modules.push(chunks.row(Kind::Module, row)?);
        }
        for row in unwritten(&profile.files, &ids.files) {
            ids.files.push(chunks.row(Kind::File, row)?);
        }
        for row in unwritten(&profile.functions, &ids.functions) {
            let (module, file) = (row.module.map(|id| ids.modules[id]), row.file.map(|id| ids.files[id]));
            ids.functions.push(chunks.row(Kind::Function, &Function { module, file, ..row.clone() })?);
        }
        for row in unwritten(&profile.frames, &ids.frames) {
            let (function, file) = (ids.functions[row.function], row.file.map(|id| ids.files[id]));
            ids.frames.push(chunks.row(Kind::Frame, &Frame { function, file, ..*row })?);
        }
        Ok(())
    }

    fn stacks(&mut self, profile: &Profile) -> io::Result<()> {
        let Self { chunks, ids, .. } = self;
        for stacks in unwritten(&profile.stacks, &ids.stacks).chunks(ROWS_PER_RECORD) {
            let mut rows = Vec::<StackRow>::new();
            for stack in stacks {
                let id: StackId = chunks.next_id(Kind::Stacks)?;
                rows.push((stack.parent.map_or(0, |parent| id.0 - ids.stacks[parent].0), ids.frames[stack.frame].0));
                ids.stacks.push(id);
            }
            chunks.record(Kind::Stacks, &rows)?;
        }
        Ok(())
    }
}

fn unwritten<'a, I: Id, T>(table: &'a Table<I, T>, written: &Table<I, I>) -> &'a [T] {
    &table.rows()[written.len()..]
}

impl<W: Write> Chunks<W> {
    fn next_id<I: Id>(&mut self, kind: Kind) -> io::Result<I> {
        let count = &mut self.rows[kind as usize];
        *count = count.checked_add(1).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(I::from_index(*count as usize - 1))
    }

    fn row<I: Id>(&mut self, kind: Kind, row: &impl Serialize) -> io::Result<I> {
        self.record(kind, row)?;
        self.next_id(kind)
    }

    fn record(&mut self, kind: Kind, value: &impl Serialize) -> io::Result<()> {
        record::append(&mut self.records, kind, value).map_err(io::Error::other)?;
        if self.records.len() >= CHUNK_BYTES { self.end() } else { Ok(()) }
    }

    fn end(&mut self) -> io::Result<()> {
        if !self.records.is_empty() {
            self.output.write_all(&chunk::pack(&take(&mut self.records))?)?;
        }
        self.output.flush()
    }
}
