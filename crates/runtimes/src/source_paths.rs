//! Finds source files that are no longer where they were compiled.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use binary::Files;

/// One `--source-path`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourcePath {
    /// What was compiled under `from` is now under `to`.
    Moved { from: PathBuf, to: PathBuf },
    /// A folder in which to look for the ends of paths.
    Folder(PathBuf),
}

impl SourcePath {
    /// Reads `FOLDER` or `OLD=NEW`. The folder must exist, which also decides about a name with `=` in it.
    pub fn parse(argument: &OsStr) -> Result<SourcePath, String> {
        let folder = |bytes| {
            let path = Path::new(OsStr::from_bytes(bytes));
            path.is_dir().then(|| std::path::absolute(path).ok()).flatten()
        };
        let bytes = argument.as_bytes();
        let moved = |at: usize| {
            Some(SourcePath::Moved { from: OsStr::from_bytes(&bytes[..at]).into(), to: folder(&bytes[at + 1..])? })
        };
        let parsed = folder(bytes).map(SourcePath::Folder).or_else(|| memchr::memchr_iter(b'=', bytes).find_map(moved));
        parsed.ok_or_else(|| "give a folder that holds the sources, or OLD=NEW where the folder NEW exists".to_owned())
    }
}

#[derive(Clone, Debug, Default)]
pub struct SourcePaths(pub Vec<SourcePath>);

impl SourcePaths {
    /// The folders in which sources are looked for.
    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().map(|(SourcePath::Moved { to: folder, .. } | SourcePath::Folder(folder))| folder)
    }

    /// Where `path` is now, or `path` itself if it is nowhere.
    pub fn resolve(&self, files: &dyn Files, path: PathBuf) -> PathBuf {
        if self.0.is_empty() {
            return path;
        }
        self.candidates(&path).into_iter().find(|candidate| files.is_file(candidate)).unwrap_or(path)
    }

    /// The places where `path` may be, likeliest first.
    pub fn candidates(&self, path: &Path) -> Vec<PathBuf> {
        let moved = self.0.iter().filter_map(|rule| match rule {
            SourcePath::Moved { from, to } => Some(to.join(path.strip_prefix(from).ok()?)),
            SourcePath::Folder(_) => None,
        });
        let folders = self.0.iter().filter_map(|rule| match rule {
            SourcePath::Folder(folder) => Some(folder.as_path()),
            SourcePath::Moved { to, .. } => path.is_relative().then_some(to),
        });
        moved.chain([path.to_owned()]).chain(endings_in(path, &folders.collect::<Vec<_>>())).collect()
    }
}

/// Each ending of `path` in each folder, longest first: `a/b/c.pyx`, `b/c.pyx`, `c.pyx`.
pub fn endings_in(path: &Path, folders: &[&Path]) -> Vec<PathBuf> {
    let parts: Vec<Component> = path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    let endings = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
    endings.flat_map(|ending| folders.iter().map(move |folder| folder.join(&ending))).collect()
}
