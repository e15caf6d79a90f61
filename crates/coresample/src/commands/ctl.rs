//! `coresample ctl`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use capture::control::{self, Command};

use crate::output::Output;

#[derive(clap::Args)]
#[command(
    subcommand_value_name = "ACTION",
    subcommand_help_heading = "Actions",
    disable_help_subcommand = true,
    after_help = "Examples:\n  coresample ctl 4242 start\n  coresample ctl 4242 dump so-far.csprof"
)]
pub struct Ctl {
    /// The `coresample` that records, or any process that it records
    #[arg(value_parser = crate::values::pid)]
    pid: u32,

    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Take samples
    Start,
    /// Take none until the next start
    Stop,
    /// Leave all samples so far out of the profile
    Reset,
    /// Write the profile so far, and go on
    Dump {
        /// A recording, or an export if the name ends in .svg, .html and the like
        file: PathBuf,
    },
    /// Print `sampling` or `paused`
    Status,
}

impl Ctl {
    pub fn execute(self) -> Result<ExitCode> {
        let ask = |command| {
            control::ask(self.pid, command).map_err(|why| anyhow::anyhow!("cannot steer {}: {why}", self.pid))
        };
        match &self.action {
            Action::Start => _ = ask(Command::Start)?,
            Action::Stop => _ = ask(Command::Stop)?,
            Action::Reset => _ = ask(Command::Reset)?,
            Action::Status => {
                writeln!(io::stdout(), "{}", if ask(Command::Status)?.is_paused { "paused" } else { "sampling" })?
            }
            Action::Dump { file } => {
                // An older file is given up only once all of the new one is here.
                let mut bytes = Vec::new();
                let mut answer = ask(Command::Dump)?;
                io::copy(&mut answer.recording, &mut bytes)
                    .context("the recording has just ended; read its own file")?;
                anyhow::ensure!(!bytes.is_empty(), "the recorder could not read its file; raise `ulimit -Hn`");
                anyhow::ensure!(
                    control::file_id_at(file) != answer.file_id,
                    "{} is the recording itself, and can be read while it grows; name another file for a copy",
                    file.display()
                );
                let mut output = Output::open(Some(file.clone()))?;
                output
                    .begin()
                    .and_then(|mut out| out.write_all(&bytes))
                    .with_context(|| format!("cannot write {}", file.display()))?;
                output.present(None)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
