//! Which recordings the names on a command line stand for.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::BufReader;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use profile::Run;
use profile::recording::{self, EXTENSION};

use crate::output::name::{Piece, Template};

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
            Err(_) => [Template::parse(name), Template::for_ranks(name)]
                .iter()
                .map(|template| matching(&template.0))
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

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let listed = fs::read_dir(if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
    listed.into_iter().flatten().flatten().map(move |entry| folder.join(entry.file_name()))
}

fn recordings_in(folder: &Path) -> Vec<PathBuf> {
    entries(folder).filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION)).collect()
}

/// Rank 2 comes before rank 10.
fn in_order(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort_by_cached_key(|path| (path.as_os_str().len(), path.clone()));
    paths
}

fn matching(template: &[Piece]) -> Vec<PathBuf> {
    let slash = Piece::Byte(b'/');
    let mut paths = vec![PathBuf::from(if template.first() == Some(&slash) { "/" } else { "" })];
    for part in template.split(|&piece| piece == slash).filter(|part| !part.is_empty()) {
        let bytes = part.iter().map(|piece| if let Piece::Byte(byte) = piece { Some(*byte) } else { None });
        let is_match = |path: &PathBuf| fits(part, path.file_name().unwrap_or_default().as_bytes());
        paths = match bytes.collect::<Option<Vec<_>>>() {
            Some(name) => paths.iter().map(|path| path.join(OsStr::from_bytes(&name))).collect(),
            None => paths.iter().flat_map(|path| entries(path)).filter(is_match).collect(),
        };
    }
    paths.retain(|path| path.is_file());
    paths
}

fn fits(pieces: &[Piece], name: &[u8]) -> bool {
    // Whether the pieces so far fit each start of the name.
    let mut reached: Vec<_> = (0..=name.len()).map(|len| len == 0).collect();
    for &piece in pieces {
        let before = std::mem::replace(&mut reached, vec![false; name.len() + 1]);
        for (index, &byte) in name.iter().enumerate() {
            reached[index + 1] = match piece {
                Piece::Byte(wanted) => before[index] && byte == wanted,
                Piece::Host => before[index] || reached[index],
                Piece::Rank | Piece::Pid => (before[index] || reached[index]) && byte.is_ascii_digit(),
            };
        }
    }
    reached[name.len()]
}
