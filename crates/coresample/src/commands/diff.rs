//! `coresample diff`

use std::io::{self, BufWriter, ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use profile::recording::Detail;
use render::report::{By, Sort};

use crate::export::{Destination, Format};
use crate::filters::Filters;
use crate::values::{named, share};
use crate::{input, terminal};

const ROWS: usize = 40;
const BY: &[(&str, By)] = &[("function", By::Function), ("line", By::Line)];

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        coresample diff before.csprof after.csprof\n  \
                        coresample diff before.csprof after.csprof -o diff.html")]
pub struct Diff {
    /// The recording from before the change; for a parallel job, its folder or the name given to -o
    old: PathBuf,

    /// The recording from after it
    new: PathBuf,

    /// Exit with 1 if the program or a function grew by more than this share of the old program's time or memory,
    /// and by more than the sampling noise
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    fail_above: Option<f64>,

    /// What each row stands for
    #[arg(long, value_parser = named(BY), default_value = "function")]
    by: By,

    /// The time by which rows are compared
    #[arg(long, value_parser = named(Sort::NAMED), default_value = "self")]
    sort: Sort,

    /// Show at most this many rows in a table [default: 40]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<NonZeroUsize>,

    /// Show every row
    #[arg(long, conflicts_with = "limit")]
    all: bool,

    /// Write JSON, with every row
    #[arg(long)]
    json: bool,

    /// Write a page with a differential flame graph and both sources to this .html file
    #[arg(short, long, value_name = "OUT", conflicts_with_all = ["json", "by", "sort", "limit", "all"])]
    output: Option<PathBuf>,

    #[command(flatten)]
    filters: Filters,
}

impl Diff {
    pub fn execute(self) -> Result<ExitCode> {
        if let Some(path) = self.output.as_deref().filter(|&path| Format::from_path(path) != Some(Format::Html)) {
            bail!("-o writes a page, so {} must end in .html; redirect the output to keep the text", path.display());
        }
        let load = |name| input::load(std::slice::from_ref(name), &self.filters, Detail::Stacks, &[]);
        let (old, new) = (load(&self.old)?, load(&self.new)?);
        // A function that is in only one of them is a difference, not a mistake.
        if let (Some(complaint), Some(_)) = (&old.emptied, &new.emptied) {
            bail!("{complaint}");
        }
        let diff = render::diff::Diff::new(&old.profile, &new.profile, self.sort);
        let diff = if self.by == By::Line { diff.by_line() } else { diff };
        match &self.output {
            Some(path) => write_page(&diff, path).with_context(|| format!("cannot write {}", path.display()))?,
            None => self.print(&diff)?,
        }

        let regressions = self.fail_above.map(|threshold| diff.regressions(threshold)).unwrap_or_default();
        for regression in &regressions {
            let _ = writeln!(io::stderr(), "coresample: {regression}");
        }
        Ok(if regressions.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn print(&self, diff: &render::diff::Diff) -> io::Result<()> {
        let limit = self.limit.map(usize::from);
        let mut out = BufWriter::new(io::stdout().lock());
        let written = match self.json {
            true => diff.write_json(limit, &mut out),
            false => diff.write(limit.or((!self.all).then_some(ROWS)), &terminal::for_stdout(), &mut out),
        };
        // `| head` must not turn a failed check into a passed one.
        written.and_then(|()| out.flush()).or_else(|e| if e.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(e) })
    }
}

fn write_page(diff: &render::diff::Diff, path: &Path) -> io::Result<()> {
    let mut destination = Destination::open(path)?;
    let mut out = BufWriter::new(destination.writer());
    diff.write_page(&mut out).and_then(|()| out.flush())?;
    drop(out);
    destination.commit()
}
