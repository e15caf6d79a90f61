//! `coresample run`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use capture::{Session, agent_file, launch, perf};
use clap::builder::{OsStringValueParser, TypedValueParser};
use profile::Engine;
use stacks::source_paths::{SourcePath, SourcePaths};

use crate::output::Output;
use crate::recorder::{self, Plan};
use crate::{program, sections, terminal};

const MAX_RATE: u32 = 20_000;
/// What a shell returns for a command that it finds but cannot run.
const CANNOT_RUN: u8 = 126;

#[derive(clap::Args)]
#[command(
    override_usage = "coresample run [OPTIONS] (SCRIPT.py | -m MODULE | -c CODE | -- COMMAND) [ARGS]...",
    after_help = "A script, -m and -c run under the active environment's python. Anything else is a command.\n\n\
                  Examples:\n  \
                  coresample run train.py --epochs 3\n  \
                  coresample run -m pytest tests/\n  \
                  coresample run -o flames.svg -- python3.14t sim.py"
)]
pub struct Run {
    /// Samples a second, for each running thread
    #[arg(long, value_name = "HZ", default_value = "1000", allow_hyphen_values = true)]
    rate: String,

    /// What drives the sampling
    #[arg(long, value_enum, default_value = "auto")]
    engine: EngineChoice,

    /// The recording, or an export if the name ends in .svg, .html and the like [default: coresample-PID.csprof]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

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
    quiet: bool,

    #[command(flatten)]
    program: program::Program,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EngineChoice {
    /// Perf events where they are allowed, else the timer
    Auto,
    /// Perf events, at the full rate
    Perf,
    /// CPU timers, which work everywhere but fire at most once a kernel tick
    Timer,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let Some(rate) = self.rate.parse().ok().filter(|rate| (1..=MAX_RATE).contains(rate)) else {
            bail!(
                "--rate {} is not a whole number from 1 to {MAX_RATE}; the default of 1000 suits most programs",
                self.rate
            );
        };
        let command = self.program.command()?;
        let (engine, notes) = self.engine.choose(rate)?;
        let agent = agent_file::install()?;
        sections::keep_beside(&agent);
        capture::pypy::prepare(&command[0]);
        let session = Session::create(rate)?;
        let mut output = Output::open(self.output)?;

        // From here on this is the recorder, and the user sees the program's exit status instead of ours.
        let recorder = launch::become_recorder()?;
        let mut plan = Plan::new(&command, engine, rate, notes, !self.no_source);
        plan.source_paths = SourcePaths(self.source_path);
        plan.perf_map = self.perf_map;
        let program = match recorder.launch(&command, &session, &agent) {
            Ok(program) => program,
            Err(error) => {
                let _ = writeln!(io::stderr(), "coresample: {error}");
                return Ok(ExitCode::from(CANNOT_RUN));
            }
        };
        recorder::record(plan, session, program, &mut output)?;
        output.present((!self.quiet).then(terminal::for_stderr))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl EngineChoice {
    /// The engine, and notes for the user.
    fn choose(self, rate: u32) -> Result<(Engine, Vec<String>)> {
        Ok(match (self, matches!(self, Self::Timer).then_some(None).unwrap_or_else(perf::denial)) {
            (Self::Timer, _) => (Engine::Timer, Vec::new()),
            (_, None) => (Engine::Perf, Vec::new()),
            (Self::Perf, Some(denial)) => {
                bail!("perf events are not allowed: {denial}; use --engine timer, which needs none")
            }
            (Self::Auto, Some(denial)) => {
                let tick_hz = capture::machine::tick_hz();
                let note =
                    format!("Sampled at the kernel's {tick_hz} Hz tick, since perf events are not allowed: {denial}.");
                (Engine::Timer, (rate > tick_hz).then_some(note).into_iter().collect())
            }
        })
    }
}
