//! Which recordings the names on a command line stand for.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use profile::Run;
use profile::recording::{self, EXTENSION};

use crate::paths::entries;
use crate::template::Template;

/// A folder stands for its recordings, and a name that no file has for the files that `-o` makes of it.
pub fn named(names: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if names.is_empty() {
        return newest();
    }
    let mut files = Vec::new();
    for name in names {
        let found = match fs::metadata(name) {
            Ok(entry) if entry.is_dir() => recordings_in(name),
            Ok(_) => vec![name.clone()],
            Err(_) => [Template::parse(name), Template::for_ranks(name, None)]
                .iter()
                .map(Template::files)
                .find(|found| !found.is_empty())
                .unwrap_or_else(|| vec![name.clone()]),
        };
        if found.is_empty() {
            bail!("{} is a folder with no .{EXTENSION} recording in it; name a recording", name.display());
        }
        files.extend(in_order(found));
    }
    Ok(files)
}

/// Only a regular file can be read twice.
pub fn run_of(path: &Path, read: fn(BufReader<File>) -> Option<Run>) -> Option<Run> {
    read(BufReader::new(path.is_file().then(|| File::open(path))?.ok()?))
}

/// The newest recording of this folder; if it is a rank's, with those of the other ranks.
fn newest() -> Result<Vec<PathBuf>> {
    let all = recordings_in(Path::new(""));
    let newest = all.iter().filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max();
    let (_, newest) = newest
        .context("this folder has no .csprof recording; name one, or make one with `coresample run script.py`")?;
    let ranked = run_of(newest, recording::first_run).filter(|run| run.rank.is_some());
    let Some(job) = ranked.and_then(|_| run_of(newest, recording::last_run)) else { return Ok(vec![newest.clone()]) };

    let is_alike = |run: &Run| run.rank.is_some() && run.command == job.command;
    let alike = all.iter().filter(|path| run_of(path, recording::first_run).as_ref().is_some_and(is_alike));
    let mut ranks = BTreeMap::new();
    for (path, run) in alike.filter_map(|path| Some((path, run_of(path, recording::last_run)?))) {
        // A rank that was killed has no ending, so it ended when its file was last written.
        let is_over = run.ending.is_none() && written_unix_ns(path).is_some_and(|ns| ns < job.started_unix_ns.into());
        if run.overlaps(&job) && !is_over {
            let candidate = (run.started_unix_ns.abs_diff(job.started_unix_ns), path);
            ranks.entry(run.rank).and_modify(|best| *best = candidate.min(*best)).or_insert(candidate);
        }
    }
    ranks.insert(job.rank, (0, newest));
    Ok(ranks.into_values().map(|(_, path)| path.clone()).collect())
}

fn written_unix_ns(path: &Path) -> Option<u128> {
    Some(path.metadata().ok()?.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos())
}

fn recordings_in(folder: &Path) -> Vec<PathBuf> {
    entries(folder).filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION)).collect()
}

/// Rank 2 comes before rank 10.
fn in_order(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort_by_cached_key(|path| (path.as_os_str().len(), path.clone()));
    paths
}
