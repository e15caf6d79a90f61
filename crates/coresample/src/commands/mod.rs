//! One module for each subcommand.

mod annotate;
mod attach;
mod block;
mod completions;
mod ctl;
mod diff;
mod doctor;
mod export;
mod manual;
mod report;
mod run;
mod stacks;
mod top;
mod view;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program, record where its time goes, and print a summary
    Run(run::Run),
    /// Record running processes, and leave them as they were
    Attach(attach::Attach),
    /// Start, stop, reset or copy a recording while it is made
    Ctl(ctl::Ctl),
    /// Show where a running process spends its time, live
    Top(top::Top),
    /// Print the stack of every thread of a running process
    Stacks(stacks::Stacks),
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
    /// Print the completions for a shell
    Completions(completions::Completions),
    /// Write the manual pages
    Manual(manual::Manual),
    #[command(subcommand, hide = true)]
    Block(block::Block),
}

impl Command {
    /// Whether a profiled program writes to our standard error.
    pub fn shares_standard_streams(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Block(_))
    }

    /// `python` stands in for the active environment's.
    pub fn execute(self, python: Option<OsString>) -> Result<ExitCode> {
        match self {
            Self::Doctor(command) => command.execute(python),
            Self::Run(command) => command.execute(python),
            Self::Attach(command) => command.execute(),
            Self::Ctl(command) => command.execute(),
            Self::Top(command) => command.execute(),
            Self::Stacks(command) => command.execute(),
            Self::Report(command) => command.execute(),
            Self::Annotate(command) => command.execute(),
            Self::Diff(command) => command.execute(),
            Self::Export(command) => command.execute(),
            Self::View(command) => command.execute(),
            Self::Completions(command) => command.execute(),
            Self::Manual(command) => command.execute(),
            Self::Block(command) => command.execute(),
        }
    }
}
