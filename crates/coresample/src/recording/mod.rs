//! What the commands that record have in common: their options, and the way from a pipeline to the output.

mod downloads;
pub mod sampling;
pub mod sections;

use std::path::PathBuf;

use capture::control::Listener;
use clap::builder::{OsStringValueParser, TypedValueParser};
use profile::Note;
use profile::filter::Pattern;
use recorder::{Pipeline, Plan};
use runtimes::source_paths::{SourcePath, SourcePaths};

use crate::output::Output;
use crate::{logging, terminal};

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

    /// Count this installed package, or this path, as your own code in every report. May be repeated
    #[arg(long, value_name = "PATTERN")]
    own: Vec<Pattern>,

    /// Write /tmp/perf-PID.map, so that Linux perf can name JIT code too
    #[arg(long)]
    perf_map: bool,

    /// Print no summary
    #[arg(short, long)]
    pub quiet: bool,
}

impl Keeping {
    pub fn apply(&mut self, plan: &mut Plan) {
        plan.options.naming.keep_source = !self.no_source;
        plan.options.naming.source_paths = SourcePaths(std::mem::take(&mut self.source_path));
        plan.run.options.own = self.own.iter().map(Pattern::to_string).collect();
        plan.options.perf_map = self.perf_map;
        downloads::allow(self.quiet);
    }

    pub fn present(&self, output: &mut Output) -> anyhow::Result<()> {
        if !self.quiet {
            downloads::conclude();
        }
        let presented = output.present((!self.quiet).then(terminal::for_stderr));
        if !self.quiet {
            logging::name_file();
        }
        presented
    }
}

/// Lets `ctl` reach us by `pid` too. The recording goes on without, if that is denied.
pub fn listen(pid: u32, plan: &mut Plan) -> Option<Listener> {
    Listener::bind(pid).map_err(|error| plan.run.note(Note::NoControlSocket { error: error.kind().to_string() })).ok()
}

/// Returns when the recording has ended, and a program of ours has too, also if the file could not be written.
pub fn record(pipeline: Pipeline, listener: Option<Listener>, output: &mut Output) {
    let written = output.reader();
    if let Err(error) = pipeline.record(listener, output.begin(), written) {
        output.complain(&error);
    }
}
