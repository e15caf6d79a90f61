//! `coresample completions`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap_complete::Shell;

#[derive(clap::Args)]
#[command(after_help = "The wheel installs these for bash, zsh and fish, under the environment's share folder.\n\n\
                        Examples:\n  \
                        source <(coresample completions bash)\n  \
                        coresample completions fish > ~/.config/fish/completions/coresample.fish")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<ExitCode> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::help::public_commands(), "coresample", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
