//! `coresample block`, which is hidden: the work that the Python package hands over for a profiled block of code.

mod cut;
mod late;
mod record;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use clap::FromArgMatches;
use profile::recording::Detail;

use crate::input::Input;
use crate::{Arguments, help, terminal};

#[derive(clap::Subcommand)]
pub enum Block {
    /// Print the path of the agent
    Agent,
    /// Record the process at the other end of the standard streams
    Record(record::Record),
    /// Cut one block out of a recording
    Cut(cut::Cut),
    /// Print the summary of the recording on standard input
    Summary,
    /// Run any command, and write a zero to standard error if it succeeds. A caller that ignores SIGCHLD gets no status
    Confirm {
        #[arg(last = true)]
        words: Vec<OsString>,
    },
}

impl Block {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Agent => io::stdout().write_all(capture::agent_file::install()?.as_os_str().as_bytes())?,
            Self::Record(command) => command.execute()?,
            Self::Cut(command) => command.execute()?,
            Self::Confirm { words } => return confirm(words),
            Self::Summary => {
                let input = Input { files: vec!["/dev/stdin".into()], ..Input::default() };
                let mut out = BufWriter::new(io::stdout().lock());
                let profile = input.load(Detail::Totals, render::summary::METRICS)?;
                render::summary::write(&profile, &terminal::for_stdout(), &mut out)?;
                out.flush()?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn confirm(words: Vec<OsString>) -> Result<ExitCode> {
    let words = [OsString::from("coresample")].into_iter().chain(words);
    let status = match help::commands().try_get_matches_from(words) {
        Ok(matches) => Arguments::from_arg_matches(&matches)?.command.execute(None)?,
        Err(error) if error.use_stderr() => help::with_tip(error).exit(),
        Err(help) => help.print().map(|()| ExitCode::SUCCESS)?,
    };
    if status == ExitCode::SUCCESS {
        io::stdout().flush()?;
        io::stderr().write_all(b"\0")?;
    }
    Ok(status)
}
