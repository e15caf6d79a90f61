//! `coresample manual`

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

#[derive(clap::Args)]
#[command(after_help = "The wheel installs these under the environment's share folder.\n\n\
                        Examples:\n  \
                        coresample manual ~/.local/share/man/man1 && man coresample-run")]
pub struct Manual {
    /// Where the pages go: one for coresample, and one for each command
    folder: PathBuf,
}

impl Manual {
    pub fn execute(self) -> Result<ExitCode> {
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(crate::help::public_commands(), &self.folder))
            .with_context(|| format!("cannot write to {}; choose another folder", self.folder.display()))?;
        Ok(ExitCode::SUCCESS)
    }
}
