//! The recordings that a command reads, and the view of them that it shows.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use profile::Profile;
use profile::recording::{Detail, EXTENSION, ReadError, Reader};

use crate::filters::{Filtered, Filters};

#[derive(clap::Args, Default)]
pub struct Input {
    /// Recordings to read and merge [default: the newest in this folder]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    #[command(flatten)]
    pub filters: Filters,
}

impl Input {
    pub fn load(&self, detail: Detail) -> Result<Profile> {
        let detail = self.filters.detail(detail)?;
        let profile = if self.files.is_empty() { read(&[newest()?], detail) } else { read(&self.files, detail) }?;
        let Filtered { profile, emptied } = self.filters.apply(profile);
        emptied.map_or(Ok(profile), |complaint| Err(anyhow!(complaint)))
    }
}

pub fn read(paths: &[PathBuf], detail: Detail) -> Result<Profile> {
    let mut reader = Reader::new(detail);
    for path in paths {
        File::open(path)
            .map_err(ReadError::Io)
            .and_then(|file| reader.add(BufReader::new(file)))
            .map_err(|error| anyhow!("{} {error}", path.display()))?;
    }
    Ok(reader.finish())
}

fn newest() -> Result<PathBuf> {
    let recordings = fs::read_dir(".").context("cannot list this folder; name the recording to read")?;
    recordings
        .flatten()
        .filter(|entry| Path::new(&entry.file_name()).extension().is_some_and(|extension| extension == EXTENSION))
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, PathBuf::from(entry.file_name()))))
        .max()
        .map(|(_, path)| path)
        .context("this folder has no .csprof recording; name one, or make one with `coresample run script.py`")
}
