//! `coresample export`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::export::{self, Format};
use crate::input::Input;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        coresample export -o flames.svg\n  \
                        coresample export run.csprof --format folded | sort\n  \
                        coresample export --python-only -o profile.speedscope.json")]
pub struct Export {
    #[command(flatten)]
    input: Input,

    /// The format to write [default: by the name of OUT]
    #[arg(long, value_enum)]
    format: Option<Format>,

    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

impl Export {
    pub fn execute(self) -> Result<ExitCode> {
        let path = self.output.as_deref().filter(|&path| path != Path::new("-"));
        let Some(format) = self.format.or_else(|| Format::from_path(path?)) else {
            bail!(
                "say which format to write: give --format, or a telling name such as -o profile.html; \
                 `coresample export --help` lists them"
            );
        };
        match path {
            Some(path) => export::to_file(&self.input, format, path)?,
            None if format.is_binary() && io::stdout().is_terminal() => {
                bail!("this format is not text; name a file with -o, or pipe it to another program")
            }
            None => export::to_stdout(&self.input, format)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
