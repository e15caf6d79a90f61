//! Appending to a recording while its profile grows.

use std::io::{self, Read, Write};
use std::mem::take;

use serde::Serialize;

use super::read::{Detail, ReadError, read_with_ids};
use super::record::{self, Kind, SampleColumns, StackRow};
use super::{MAGIC, VERSION, chunk};
use crate::carry::Translation;
use crate::*;

const ROWS_PER_RECORD: usize = 1 << 16;
const CHUNK_BYTES: usize = 4 << 20;

/// Writes a profile of one run. Between calls, tables may grow and the run and thread names may change. If rows are
/// forgotten, it must be [told](Self::renumber).
pub struct Writer<W> {
    chunks: Chunks<W>,
    run: Option<Run>,
    thread_names: Table<ThreadId, String>,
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
        Ok(Self { chunks, run: None, thread_names: Table::default(), ids: Translation::default() })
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
        let (profile, read) = read_with_ids(input, Detail::Stacks)?;
        let mut rows = [0; Kind::Unknown as usize];
        let ids = Translation {
            processes: invert(&read.processes, &mut rows[Kind::Process as usize]),
            threads: invert(&read.threads, &mut rows[Kind::Thread as usize]),
            modules: invert(&read.modules, &mut rows[Kind::Module as usize]),
            files: invert(&read.files, &mut rows[Kind::File as usize]),
            functions: invert(&read.functions, &mut rows[Kind::Function as usize]),
            frames: invert(&read.frames, &mut rows[Kind::Frame as usize]),
            stacks: invert(&read.stacks, &mut rows[Kind::Stacks as usize]),
        };
        let thread_names = profile.threads.map(|thread| thread.name.clone());
        let writer = Self { chunks: Chunks { output, records: Vec::new(), rows }, run: None, thread_names, ids };
        Ok((writer, Profile { samples: Vec::new(), marks: Vec::new(), machine_code: Vec::new(), ..profile }))
    }

    /// Writes all that is new in `profile`, and takes its samples, marks and machine code out.
    pub fn append(&mut self, profile: &mut Profile) -> io::Result<()> {
        if let Some(run) = profile.runs.rows().first().filter(|&run| Some(run) != self.run.as_ref()) {
            self.chunks.record(Kind::Run, run)?;
            self.run = Some(run.clone());
        }
        self.threads(profile)?;
        self.code(profile)?;
        self.stacks(profile)?;

        let Self { chunks, ids, .. } = self;
        for samples in take(&mut profile.samples).chunks_mut(ROWS_PER_RECORD) {
            samples
                .iter_mut()
                .for_each(|row| (row.thread, row.stack) = (ids.threads[row.thread], ids.stacks[row.stack]));
            chunks.record(Kind::Samples, &SampleColumns::new(samples))?;
        }
        for mark in take(&mut profile.marks) {
            chunks.record(Kind::Mark, &Mark { thread: mark.thread.map(|id| ids.threads[id]), ..mark })?;
        }
        for mut code in take(&mut profile.machine_code) {
            (code.function, code.module) = (ids.functions[code.function], ids.modules[code.module]);
            code.lines.iter_mut().for_each(|line| line.file = line.file.map(|id| ids.files[id]));
            chunks.record(Kind::MachineCode, &code)?;
        }
        chunks.end()
    }

    /// Follows a [`Carrier`], which must have come right after [`Self::append`].
    pub fn renumber(&mut self, Origins { forgotten, ids: origins }: &Origins) {
        fn follow<I: Id, T: Clone>(table: &mut Table<I, T>, origins: &Table<I, I>) {
            *table = origins.map(|&old| table[old].clone());
        }
        let ids = &mut self.ids;
        follow(&mut self.thread_names, &origins.threads);
        follow(&mut ids.threads, &origins.threads);
        follow(&mut ids.processes, &origins.processes);
        if *forgotten >= Forget::Stacks {
            follow(&mut ids.stacks, &origins.stacks);
        }
        if *forgotten >= Forget::Code {
            follow(&mut ids.modules, &origins.modules);
            follow(&mut ids.files, &origins.files);
            follow(&mut ids.functions, &origins.functions);
            follow(&mut ids.frames, &origins.frames);
        }
    }

    pub fn into_inner(self) -> W {
        self.chunks.output
    }

    fn threads(&mut self, profile: &Profile) -> io::Result<()> {
        let Self { chunks, ids, thread_names, .. } = self;
        for row in unwritten(&profile.processes, &ids.processes) {
            let row = Process { parent: row.parent.map(|id| ids.processes[id]), ..row.clone() };
            ids.processes.push(chunks.row(Kind::Process, &row)?);
        }
        for row in unwritten(&profile.threads, &ids.threads) {
            let row = Thread { process: ids.processes[row.process], ..row.clone() };
            ids.threads.push(chunks.row(Kind::Thread, &row)?);
            thread_names.push(row.name);
        }
        for (id, thread) in profile.threads.iter() {
            if thread_names[id] != thread.name {
                thread_names[id].clone_from(&thread.name);
                chunks.record(Kind::ThreadName, &(ids.threads[id], &thread.name))?;
            }
        }
        Ok(())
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
