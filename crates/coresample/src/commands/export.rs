//! `coresample export`

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use crate::destination::Destination;
use crate::format::Format;
use crate::input::Input;
use crate::progress::Progress;

#[derive(clap::Args)]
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
            Some(path) => export_file(&self.input, format, path)?,
            None if format.is_binary() && io::stdout().is_terminal() => {
                bail!("this format is not text; name a file with -o, or pipe it to another program")
            }
            None => export(&self.input, format, Destination::Stdout(io::stdout()), "the export")?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// If this fails, a file that was at `path` is as it was.
pub fn export_file(input: &Input, format: Format, path: &Path) -> Result<()> {
    let name = path.display().to_string();
    export(input, format, Destination::open(path).with_context(|| format!("cannot write {name}"))?, &name)
}

fn export(input: &Input, format: Format, mut destination: Destination, name: &str) -> Result<()> {
    // A pager, or the export itself, may be using the terminal.
    let progress = Progress::start(matches!(destination, Destination::File { .. }) || stdout_is_file());
    let profile = input.load(format.detail())?;

    let mut out = BufWriter::with_capacity(1 << 16, progress.writing(name, destination.writer()));
    let written = format.write(&profile, &mut out).and_then(|()| out.flush());
    drop(out);
    written.and_then(|()| destination.commit()).with_context(|| format!("cannot write {name}"))
}

fn stdout_is_file() -> bool {
    std::fs::metadata("/proc/self/fd/1").is_ok_and(|metadata| metadata.is_file())
}
