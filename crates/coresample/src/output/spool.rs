//! Riding out a full disk. What cannot be written waits in memory until there is room again. If there never is, the
//! file gets a proper end, with the time that did not fit as `[lost]`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;

use profile::recording::{self, Detail, Writer};
use profile::{Activity, Frame, ProcessId, Profile, RunId, Sample, Stack, Track, state};

/// Hours of a busy program.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// Room for the ending, kept ahead of what is written.
const SPARE_BYTES: u64 = 16 << 10;

#[derive(Default)]
pub struct Spool {
    written: u64,
    waiting: Vec<u8>,
    /// The lengths at which the file can be cut, latest last. The writer hands over whole chunks.
    cuts: Vec<u64>,
}

impl Spool {
    pub fn append(&mut self, file: &File, chunk: &[u8]) -> io::Result<()> {
        const CUTS_KEPT: usize = 64;
        if self.waiting.is_empty() {
            self.cuts.drain(..self.cuts.len().saturating_sub(CUTS_KEPT));
            self.cuts.push(self.written);
        }
        self.waiting.extend(chunk);
        capture::disk::reserve_space(file, self.written, self.waiting.len() as u64 + SPARE_BYTES);
        self.write(file).or_else(|error| if self.waiting.len() < MAX_WAITING_BYTES { Ok(()) } else { Err(error) })
    }

    /// Why the file is not whole, unless `append` has said so.
    pub fn finish(&mut self, file: &File) -> Option<io::Error> {
        let Err(error) = self.write(file) else {
            // This gives the spare room back.
            let _ = file.set_len(self.written).inspect_err(|error| log::debug!("spare room stays claimed: {error}"));
            return None;
        };
        (self.waiting.len() < MAX_WAITING_BYTES).then_some(())?;
        // If this fails too, the file reads as one that is cut short.
        if self.write_ending(file).is_none() {
            log::debug!("no room for the recording's ending");
        }
        Some(error)
    }

    fn write(&mut self, file: &File) -> io::Result<()> {
        while !self.waiting.is_empty() {
            let len = file.write_at(&self.waiting, self.written)?;
            if len == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.written += len as u64;
            self.waiting.drain(..len);
        }
        Ok(())
    }

    /// Overwrites the last chunks, since their space is all that there is.
    fn write_ending(&self, file: &File) -> Option<()> {
        let whole = recording::read(start_of(file, self.written)?.chain(&self.waiting[..]), Detail::Stacks).ok()?;
        self.cuts.iter().rev().find_map(|&cut| {
            let ending = ending(file, cut, &whole)?;
            let end = Some(cut + ending.len() as u64).filter(|&end| end <= self.written)?;
            file.write_all_at(&ending, cut).and_then(|()| file.set_len(end)).ok()
        })
    }
}

fn start_of(mut file: &File, len: u64) -> Option<impl Read> {
    file.rewind().ok()?;
    Some(BufReader::new(file.take(len)))
}

/// The chunk that closes a recording of which only `len` bytes are in the file.
fn ending(file: &File, len: u64, whole: &Profile) -> Option<Vec<u8>> {
    let kept_ns = recording::read(start_of(file, len)?, Detail::Stacks).ok()?.total();
    let weight_ns = whole.total().checked_sub(kept_ns)?;
    let (mut writer, mut kept) = Writer::resume(start_of(file, len)?, Vec::new()).ok()?;

    let mut run = whole.runs.get(RunId(0))?.clone();
    run.note(profile::Note::DiskFull);
    let time_ns = run.ending.as_ref().map_or(0, |ending| ending.duration_ns);
    kept.runs[RunId(0)] = run;
    if kept.processes.is_empty() {
        kept.processes.push(whole.processes.get(ProcessId(0))?.clone());
    }
    let tid = kept.processes[ProcessId(0)].pid;
    let thread = kept.tracks.push(Track::thread(ProcessId(0), tid, state::LOST));
    let function = kept.functions.push(state::function(state::LOST));
    let frame = kept.frames.push(Frame::of(function));
    let stack = kept.stacks.push(Stack { parent: None, frame });
    kept.samples.push(Sample {
        count: 0,
        activity: Activity::Lost,
        ..Sample::new(profile::Metric::Time, weight_ns, time_ns, thread, stack)
    });
    writer.append(&mut kept).ok()?;
    Some(writer.into_inner())
}
