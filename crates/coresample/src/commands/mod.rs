//! One module for each subcommand.

mod annotate;
mod diff;
mod doctor;
pub mod export;
mod report;
mod run;
mod view;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program, record where its time goes, and print a summary
    Run(run::Run),
    /// Show where the time went, as a table, a tree or a call graph
    Report(report::Report),
    /// Show source files with the time of each line
    Annotate(annotate::Annotate),
    /// Show what got slower or faster between two recordings
    Diff(diff::Diff),
    /// Write a recording in another tool's format
    Export(export::Export),
    /// Explore a recording in the browser
    View(view::View),
    /// Say what this machine and interpreter allow, and how to get the rest
    Doctor(doctor::Doctor),
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Doctor(command) => command.execute(),
            Self::Run(command) => command.execute(),
            Self::Report(command) => command.execute(),
            Self::Annotate(command) => command.execute(),
            Self::Diff(command) => command.execute(),
            Self::Export(command) => command.execute(),
            Self::View(command) => command.execute(),
        }
    }
}
