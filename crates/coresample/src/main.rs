//! The command line: arguments, messages and progress.

#![forbid(unsafe_code)]

mod agent;
mod commands;
mod export;
mod filters;
mod help;
mod input;
mod logging;
mod output;
mod paths;
mod program;
mod recording;
mod screen;
mod template;
mod terminal;
mod values;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{FromArgMatches, Parser};

/// The status of our own failures, as for a wrong argument.
const FAILURE: u8 = 2;

#[derive(Parser)]
#[command(name = "coresample", version, about)]
struct Arguments {
    // `python -m coresample` names its interpreter, which takes the place of the active environment's.
    #[arg(long, hide = true)]
    python: Option<OsString>,

    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let matches = help::commands().try_get_matches().unwrap_or_else(|error| help::with_tip(error).exit());
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    logging::start(arguments.command.shares_standard_streams());
    match arguments.command.execute(arguments.python) {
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
