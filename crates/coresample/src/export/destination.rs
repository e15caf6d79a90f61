//! Where an export goes. A file is replaced only once its successor is complete.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Seek, Stdout, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use profile::recording::MAGIC;

use crate::paths::{folder_of, is_descriptor};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

pub enum Destination {
    Stdout(Stdout),
    /// A device or a pipe, which cannot be replaced.
    Stream(File),
    File {
        /// It has no name, so an export that is killed leaves nothing behind.
        draft: File,
        path: PathBuf,
    },
}

impl Destination {
    pub fn open(path: &Path) -> io::Result<Self> {
        match OpenOptions::new().append(true).open(path) {
            Ok(file) if is_descriptor(path) || !file.metadata()?.is_file() => return Ok(Self::Stream(file)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        if is_recording(path) {
            return Err(io::Error::other("it is a recording; give -o another name"));
        }

        let path = follow_links(path);
        fs::metadata(folder_of(&path))?;
        Ok(Self::File { draft: tempfile::tempfile_in(folder_of(&path))?, path })
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(stdout) => stdout,
            Self::Stream(file) | Self::File { draft: file, .. } => file,
        }
    }

    /// Without this, a file stays as it was.
    pub fn commit(self) -> io::Result<()> {
        let Self::File { mut draft, path } = self else { return Ok(()) };
        let mut builder = tempfile::Builder::new();
        builder.prefix(".coresample-").permissions(Permissions::from_mode(0o666));
        let mut successor = builder.tempfile_in(folder_of(&path))?;
        if let Ok(existing) = fs::metadata(&path) {
            successor.as_file().set_permissions(existing.permissions())?;
        }
        draft.rewind()?;
        io::copy(&mut draft, successor.as_file_mut())?;
        successor.persist(path)?;
        Ok(())
    }
}

fn is_recording(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC
}

/// Unlike `canonicalize`, this also works where the last link's target is still to be made.
fn follow_links(path: &Path) -> PathBuf {
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MAX_LINKS).last().unwrap_or_default()
}
