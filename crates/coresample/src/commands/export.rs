//! `coresample export`

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use profile::recording::Detail;

use crate::input::Input;

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    input: Input,

    #[arg(long, value_enum)]
    format: Format,

    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Folded,
}

impl Export {
    pub fn execute(self) -> Result<ExitCode> {
        let profile = self.input.load(Detail::Totals)?;
        let mut out = BufWriter::new(match &self.output {
            Some(path) => Box::new(File::create(path).with_context(|| format!("cannot write {}", path.display()))?),
            None => Box::new(io::stdout()) as Box<dyn Write>,
        });
        match self.format {
            Format::Folded => render::export::folded::write(&profile, &mut out)?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
