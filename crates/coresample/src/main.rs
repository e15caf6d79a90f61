//! The command line: arguments, messages and progress.

#![forbid(unsafe_code)]

mod commands;
mod destination;
mod filters;
mod format;
mod help;
mod input;
mod interpreter;
mod output;
mod perf_map;
mod program;
mod progress;
mod recorder;
mod recording;
mod sampling;
mod screen;
mod sections;
mod terminal;
mod values;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{FromArgMatches, Parser};

/// The status of our own failures, as for a wrong argument.
const FAILURE: u8 = 2;

#[derive(Parser)]
#[command(name = "coresample", version, about)]
struct Arguments {
    #[arg(long, hide = true)]
    python: Option<OsString>,

    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let mut matches = help::commands().try_get_matches().unwrap_or_else(|error| help::with_tip(error).exit());
    if let Some(words) = interpreter::name_in(env::args_os().collect(), &matches) {
        matches = help::commands().get_matches_from(words);
    }
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match arguments.command.execute() {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "coresample: {error:#}");
            ExitCode::from(FAILURE)
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|e| e.kind() == io::ErrorKind::BrokenPipe)
}
