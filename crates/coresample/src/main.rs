//! The command line: arguments, messages and progress.

#![forbid(unsafe_code)]

mod commands;
mod destination;
mod filters;
mod format;
mod input;
mod output;
mod perf_map;
mod program;
mod progress;
mod recorder;
mod sections;
mod terminal;
mod values;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// The status of our own failures, as for a wrong argument.
const FAILURE: u8 = 2;

#[derive(Parser)]
#[command(name = "coresample", version, about)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    match Arguments::parse().command.execute() {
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
