//! `coresample diff`

use std::io::{self, BufWriter, ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use profile::recording::Detail;
use render::report::Sort;

use crate::filters::Filters;
use crate::values::{named, share};
use crate::{input, terminal};

const ROWS: usize = 40;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        coresample diff before.csprof after.csprof")]
pub struct Diff {
    /// The recording from before the change; for a parallel job, its folder or the name given to -o
    old: PathBuf,

    /// The recording from after it
    new: PathBuf,

    /// Exit with 1 if the program or a function got slower by more than this share of the old program's time,
    /// and by more than the sampling noise
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    fail_above: Option<f64>,

    /// The time by which functions are compared
    #[arg(long, value_parser = named(Sort::NAMED), default_value = "self")]
    sort: Sort,

    /// Show at most this many functions [default: 40]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<NonZeroUsize>,

    /// Show every function
    #[arg(long, conflicts_with = "limit")]
    all: bool,

    /// Write JSON, with every function
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    filters: Filters,
}

impl Diff {
    pub fn execute(self) -> Result<ExitCode> {
        let load = |name| input::load(std::slice::from_ref(name), &self.filters, Detail::Stacks);
        let (old, new) = (load(&self.old)?, load(&self.new)?);
        // A function that is in only one of them is a difference, not a mistake.
        if let (Some(complaint), Some(_)) = (&old.emptied, &new.emptied) {
            bail!("{complaint}");
        }
        let diff = render::diff::Diff::new(&old.profile, &new.profile, self.sort);
        let limit = self.limit.map(usize::from);
        let mut out = BufWriter::new(io::stdout().lock());
        let written = match self.json {
            true => diff.write_json(limit, &mut out),
            false => diff.write(limit.or((!self.all).then_some(ROWS)), &terminal::for_stdout(), &mut out),
        };
        // `| head` must not turn a failed check into a passed one.
        written
            .and_then(|()| out.flush())
            .or_else(|e| if e.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(e) })?;

        let regressions = self.fail_above.map(|threshold| diff.regressions(threshold)).unwrap_or_default();
        for regression in &regressions {
            let _ = writeln!(io::stderr(), "coresample: {regression}");
        }
        Ok(if regressions.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
