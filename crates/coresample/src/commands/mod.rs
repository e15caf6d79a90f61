//! One module for each subcommand.

pub mod export;
mod report;
mod view;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show where the time went, as a table, a tree or a call graph
    Report(report::Report),
    /// Write a recording in another tool's format
    Export(export::Export),
    /// Explore a recording in the browser
    View(view::View),
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Report(command) => command.execute(),
            Self::Export(command) => command.execute(),
            Self::View(command) => command.execute(),
        }
    }
}
