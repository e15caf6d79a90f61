//! The recordings that a command reads, and the view of them that it shows.

mod files;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use profile::recording::{self, Detail, ReadError};
use profile::{Merger, Profile};

use crate::filters::{Filtered, Filters, Tally};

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
    pub fn load(&self, detail: Detail) -> Result<Profile> {
        let Filtered { profile, emptied } = load(&self.files, &self.filters, detail)?;
        emptied.map_or(Ok(profile), |complaint| Err(anyhow!(complaint)))
    }
}

/// Each recording is filtered as soon as it is read, so only one is ever whole in memory.
pub fn load(names: &[PathBuf], filters: &Filters, detail: Detail) -> Result<Filtered> {
    let (needed, paths) = (filters.detail(detail)?, files::named(names)?);
    let starts = paths.iter().filter(|_| filters.has_span()).map(|path| files::run_of(path, recording::first_run));
    let mut tally = Tally::new(starts.flatten().map(|run| run.started_unix_ns).min());
    let mut view = |path: &Path| filters.apply(read(path, needed)?, &mut tally).map_err(|error| about(path, error));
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

pub fn read(path: &Path, detail: Detail) -> Result<Profile> {
    let file = File::open(path).map_err(ReadError::Io);
    file.and_then(|file| recording::read(BufReader::new(file), detail)).map_err(|error| about(path, error))
}

fn about(path: &Path, error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{} {error}", path.display())
}
