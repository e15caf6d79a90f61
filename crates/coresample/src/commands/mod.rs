//! One module for each subcommand.

mod export;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a recording in another tool's format
    Export(export::Export),
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Export(command) => command.execute(),
        }
    }
}
