//! The recordings that a command reads, and the view of them that it shows.

mod files;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use profile::recording::{self, Detail, ReadError};
use profile::{Merger, Metric, Profile};

use crate::filters::{Filtered, Filters, Tally};

/// A summary takes about 250 bytes for each stack node. Up to this many, it reads them all.
const EXACT_STACKS: u64 = 100_000;

#[derive(clap::Args, Default)]
pub struct Input {
    /// Recordings to read and merge: files, folders, or a name as it was given to -o
    /// [default: the newest in this folder, with the other ranks of its job]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    #[command(flatten)]
    pub filters: Filters,
}

impl Input {
    /// The profile of the chosen metric, with the samples of some more metrics, as far as the recordings have them.
    pub fn load(&self, detail: Detail, beside: &[Metric]) -> Result<Profile> {
        let Filtered { profile, emptied } = load(&self.files, &self.filters, detail, beside)?;
        emptied.map_or(Ok(profile), |complaint| Err(anyhow!(complaint)))
    }
}

/// Each recording is filtered as soon as it is read, so only one is ever whole in memory.
pub fn load(names: &[PathBuf], filters: &Filters, detail: Detail, beside: &[Metric]) -> Result<Filtered> {
    let (needed, paths) = (filters.detail(detail)?, files::named(names)?);
    let starts = paths.iter().filter(|_| filters.has_span()).map(|path| files::run_of(path, recording::first_run));
    let mut tally = Tally::new(starts.flatten().map(|run| run.started_unix_ns).min());
    let choice = filters.choice(beside, &tally);
    let mut view = |path: &Path| {
        let is_exact = needed == Detail::Outline && (filters.needs_every_frame() || !is_large(path));
        let needed = if is_exact { Detail::Causes } else { needed };
        let mut recorded = read_with(path, |file| recording::replay(file, needed, &choice))?;
        if detail != Detail::Stacks {
            causes::label(&mut recorded);
        }
        filters.apply(recorded, beside, &mut tally).map_err(|error| about(path, error))
    };
    let profile = match &paths[..] {
        [path] => view(path)?,
        _ => {
            let mut merger = Merger::new(detail);
            paths.iter().try_for_each(|path| merger.add(&view(path)?).map_err(|error| about(path, error)))?;
            merger.finish()
        }
    };
    Ok(filters.conclude(profile, tally))
}

/// A pipe can be read only once.
fn is_large(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(|file| recording::has_more_stacks(BufReader::new(file), EXACT_STACKS))
}

pub fn read(path: &Path, detail: Detail) -> Result<Profile> {
    read_with(path, |file| recording::read(file, detail))
}

fn read_with(path: &Path, read: impl FnOnce(BufReader<File>) -> Result<Profile, ReadError>) -> Result<Profile> {
    let file = File::open(path).map_err(ReadError::Io);
    file.and_then(|file| read(BufReader::new(file))).map_err(|error| about(path, error))
}

fn about(path: &Path, error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{} {error}", path.display())
}
