//! Writing recordings in another format, for `export`, `view`, and a telling name after `-o`.

mod destination;
mod format;
mod progress;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

pub use destination::Destination;
pub use format::Format;
use progress::Progress;

use crate::input::Input;

pub fn to_stdout(input: &Input, format: Format) -> Result<()> {
    export(input, format, Destination::Stdout(io::stdout()), "the export")
}

/// If this fails, a file that was at `path` is as it was.
pub fn to_file(input: &Input, format: Format, path: &Path) -> Result<()> {
    let name = path.display().to_string();
    export(input, format, Destination::open(path).with_context(|| format!("cannot write {name}"))?, &name)
}

fn export(input: &Input, format: Format, mut destination: Destination, name: &str) -> Result<()> {
    // A pager, or the export itself, may be using the terminal.
    let progress = Progress::start(matches!(destination, Destination::File { .. }) || stdout_is_file());
    let profile = input.load(format.detail(), &format.metrics(input.filters.metric()))?;

    let mut out = BufWriter::with_capacity(1 << 16, progress.writing(name, destination.writer()));
    let written = format.write(&profile, &mut out).and_then(|()| out.flush());
    drop(out);
    written.and_then(|()| destination.commit()).with_context(|| format!("cannot write {name}"))
}

fn stdout_is_file() -> bool {
    std::fs::metadata("/proc/self/fd/1").is_ok_and(|metadata| metadata.is_file())
}
