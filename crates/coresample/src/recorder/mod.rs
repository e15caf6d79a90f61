//! Writing a recording as it grows, and answering `ctl` meanwhile.

mod perf_map;
mod pipeline;
pub mod sampling;
pub mod sections;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use capture::control::{Command, Listener};
use capture::now_ns;
use clap::builder::{OsStringValueParser, TypedValueParser};
use profile::recording::Writer;
use stacks::Limits;
use stacks::source_paths::{SourcePath, SourcePaths};

pub use pipeline::{Pipeline, Plan};

use crate::output::Output;
use crate::terminal;

/// A recorder that is killed loses at most about this much.
const WRITE_EVERY: Duration = Duration::from_millis(500);

/// The options that say what is kept of a recording, and where.
#[derive(clap::Args, Default)]
pub struct Keeping {
    /// The recording, or an export if the name ends in .svg, .html and the like; %r, %h and %p stand for the rank, the
    /// host and the pid [default: coresample-PID.csprof]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Leave the text of source files out of the recording
    #[arg(long)]
    no_source: bool,

    /// Where the sources of compiled code are now: a folder, or OLD=NEW. May be repeated
    #[arg(long, value_name = "FOLDER", value_parser = OsStringValueParser::new().try_map(|text| SourcePath::parse(&text)))]
    source_path: Vec<SourcePath>,

    /// Write /tmp/perf-PID.map, so that Linux perf can name JIT code too
    #[arg(long)]
    perf_map: bool,

    /// Print no summary
    #[arg(short, long)]
    pub quiet: bool,
}

impl Keeping {
    pub fn apply(&mut self, plan: &mut Plan) {
        plan.keep_source = !self.no_source;
        plan.source_paths = SourcePaths(std::mem::take(&mut self.source_path));
        plan.perf_map = self.perf_map;
    }

    pub fn present(&self, output: &mut Output) -> anyhow::Result<()> {
        output.present((!self.quiet).then(terminal::for_stderr))
    }
}

/// Lets `ctl` reach us by `pid` too. The recording goes on without, if that is denied.
pub fn listen(pid: u32, plan: &mut Plan) -> Option<Listener> {
    let failed =
        |error: io::Error| format!("`coresample ctl` could not reach this recording: no socket ({}).", error.kind());
    Listener::bind(pid).map_err(|error| plan.run.notes.push(failed(error))).ok()
}

/// Returns when the recording has ended, and a program of ours has too, also if the file could not be written.
pub fn record(mut pipeline: Pipeline, listener: Option<Listener>, output: &mut Output) {
    listener.into_iter().for_each(|listener| listener.serve(pipeline.collector.requests()));
    let file = output.reader();
    let writer = output.begin().and_then(Writer::new).and_then(|mut writer| {
        let mut written_ns = 0;
        while let Some(requests) = pipeline.receive(WRITE_EVERY) {
            perf_map::append(&mut pipeline.assembler);
            if !requests.is_empty() || now_ns() - written_ns >= WRITE_EVERY.as_nanos() as u64 {
                pipeline.assembler.append_to(&mut writer, Limits::USUAL)?;
                written_ns = now_ns();
            }
            for (request, is_paused) in requests {
                let file = file.as_ref().filter(|_| request.command == Command::Dump);
                let copy = file.map(|file| whole_so_far(&mut pipeline, &mut writer, file)).transpose()?;
                request.answer(is_paused, copy);
            }
        }
        Ok(writer)
    });
    let mut assembler = pipeline.finish();
    let written = writer.and_then(|mut writer| writer.append(assembler.profile()));
    // Freeing every parsed binary would only delay the summary.
    std::mem::forget(assembler);
    if let Err(error) = written {
        output.complain(&error);
    }
}

/// Gives the file an ending and takes it back. Up to the length that is returned, it is a whole recording.
fn whole_so_far(pipeline: &mut Pipeline, writer: &mut Writer<impl Write>, file: &File) -> io::Result<(File, u64)> {
    pipeline.assembler.finish();
    pipeline.assembler.run().ending = Some(pipeline.ending());
    writer.append(pipeline.assembler.profile())?;
    let len = file.metadata()?.len();
    pipeline.assembler.run().ending = None;
    writer.append(pipeline.assembler.profile())?;
    Ok((file.try_clone()?, len))
}
