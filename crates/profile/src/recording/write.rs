//! Appending to a recording while its profile grows.

use std::io::{self, Write};

use serde::Serialize;

use super::record::{self, Kind, SampleColumns, StackRow};
use super::{MAGIC, VERSION, chunk};
use crate::{Profile, Run};

const ROWS_PER_RECORD: usize = 1 << 16;
const CHUNK_BYTES: usize = 4 << 20;

/// Writes a profile of one run. Tables may only grow between calls; the run and thread names may change.
pub struct Writer<W> {
    output: W,
    records: Vec<u8>,
    run: Option<Run>,
    thread_names: Vec<String>,
    /// How many rows of each kind the file has.
    written: [usize; Kind::Unknown as usize],
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self { output, records: Vec::new(), run: None, thread_names: Vec::new(), written: Default::default() })
    }

    /// Writes all that is new in `profile`, and takes its samples out so that memory stays flat.
    pub fn append(&mut self, profile: &mut Profile) -> io::Result<()> {
        if let Some(run) = profile.runs.rows().first().filter(|&run| Some(run) != self.run.as_ref()) {
            self.record(Kind::Run, run)?;
            self.run = Some(run.clone());
        }
        self.new_rows(Kind::Process, profile.processes.rows())?;
        self.threads(profile)?;
        self.new_rows(Kind::Module, profile.modules.rows())?;
        self.new_rows(Kind::File, profile.files.rows())?;
        self.new_rows(Kind::Function, profile.functions.rows())?;
        self.new_rows(Kind::Frame, profile.frames.rows())?;
        self.stacks(profile)?;
        for samples in std::mem::take(&mut profile.samples).chunks(ROWS_PER_RECORD) {
            self.record(Kind::Samples, &SampleColumns::new(samples))?;
        }
        self.new_rows(Kind::Mark, &profile.marks)?;
        self.new_rows(Kind::MachineCode, &profile.machine_code)?;
        self.end_chunk()
    }

    pub fn into_inner(self) -> W {
        self.output
    }

    fn threads(&mut self, profile: &Profile) -> io::Result<()> {
        self.new_rows(Kind::Thread, profile.threads.rows())?;
        for (id, thread) in profile.threads.iter() {
            match self.thread_names.get_mut(id.0 as usize) {
                None => self.thread_names.push(thread.name.clone()),
                Some(name) if *name != thread.name => {
                    name.clone_from(&thread.name);
                    self.record(Kind::ThreadName, &(id, &thread.name))?;
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn stacks(&mut self, profile: &Profile) -> io::Result<()> {
        let first = std::mem::replace(&mut self.written[Kind::Stacks as usize], profile.stacks.len());
        let rows: Vec<StackRow> = (first as u32..)
            .zip(&profile.stacks.rows()[first..])
            .map(|(id, stack)| (stack.parent.map_or(0, |parent| id - parent.0), stack.frame.0))
            .collect();
        rows.chunks(ROWS_PER_RECORD).try_for_each(|rows| self.record(Kind::Stacks, &rows))
    }

    fn new_rows(&mut self, kind: Kind, rows: &[impl Serialize]) -> io::Result<()> {
        let first = std::mem::replace(&mut self.written[kind as usize], rows.len());
        rows[first..].iter().try_for_each(|row| self.record(kind, row))
    }

    fn record(&mut self, kind: Kind, value: &impl Serialize) -> io::Result<()> {
        record::append(&mut self.records, kind, value).map_err(io::Error::other)?;
        if self.records.len() >= CHUNK_BYTES { self.end_chunk() } else { Ok(()) }
    }

    fn end_chunk(&mut self) -> io::Result<()> {
        if !self.records.is_empty() {
            self.output.write_all(&chunk::pack(&std::mem::take(&mut self.records))?)?;
        }
        self.output.flush()
    }
}
