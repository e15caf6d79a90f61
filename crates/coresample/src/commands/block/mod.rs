//! `coresample block`, which is hidden: the work that the Python package hands over for a profiled block of code.

mod cut;
mod late;
mod record;

use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use profile::recording::Detail;

use crate::input::Input;
use crate::terminal;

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
}

impl Block {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Agent => io::stdout().write_all(capture::agent_file::install()?.as_os_str().as_bytes())?,
            Self::Record(command) => command.execute()?,
            Self::Cut(command) => command.execute()?,
            Self::Summary => {
                let input = Input { files: vec!["/dev/stdin".into()], ..Input::default() };
                let mut out = BufWriter::new(io::stdout().lock());
                render::summary::write(&input.load(Detail::Totals)?, &terminal::for_stdout(), &mut out)?;
                out.flush()?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
